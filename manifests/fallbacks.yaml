# A pool that takes another zone, and then another flavor, when the cloud has no room.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: fallbacks
  namespace: machinewright
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: fallbacks
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: fallbacks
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
          flavor: m1.large
          image: ubuntu
          networks:
            - filter:
                name: machines
          securityGroups:
            - name: workers
          availabilityZone: az1
          fallbacks: # What an entry leaves out is as above.
            - availabilityZone: az2
            - availabilityZone: az2
              flavor: m1.small
