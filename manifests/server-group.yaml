# A pool whose servers never share a host.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: server-group
  namespace: machinewright
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: server-group
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: server-group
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
            - name: workers
          serverGroupName: spread # Made once, if it does not exist.
          serverGroupPolicy: anti-affinity
