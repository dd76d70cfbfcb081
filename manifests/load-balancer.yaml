# Workers that join an Octavia pool, and leave it gracefully. See docs/load-balancers.md.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: ingress
  namespace: machinewright
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: ingress
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: ingress
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1alpha1
          kind: OpenstackProviderSpec
          cloudsSecret:
            name: cloud-credentials
          cloudName: openstack
          userDataSecret:
            name: worker-user-data
          flavor: m1.small
          image: ubuntu
          networks:
            - filter:
                name: machines
          securityGroups:
            - name: workers # Must let the load balancer reach protocolPort.
          loadBalancerPools:
            - name: api-pool
              protocolPort: 30443
              weight: 10
              drainTimeout: 45s
