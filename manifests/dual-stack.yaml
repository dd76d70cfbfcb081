# A server with an IPv4 and an IPv6 address on one port.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: dual-stack
  namespace: machinewright
  labels:
    machine.openshift.io/cluster-api-cluster: demo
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
          subnets:
            - filter:
                ipVersion: 4
            - filter:
                ipVersion: 6
      securityGroups:
        - name: workers
