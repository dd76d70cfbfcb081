# A server that boots from a volume and has a second one. Both are deleted with it.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: volumes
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
      securityGroups:
        - name: workers
      rootVolume:
        diskSize: 10 # GiB
        volumeType: fast
      additionalBlockDevices:
        - name: data # The disk's tag in the guest's metadata.
          sizeGiB: 5
          storage:
            type: Volume # Or Local, out of the flavor's ephemeral disk.
