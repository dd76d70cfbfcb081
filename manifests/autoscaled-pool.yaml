# A pool of GPU workers that the cluster autoscaler grows from zero. See docs/autoscaling.md.
# It has no `replicas`, so applying it again does not undo the autoscaler's work. It starts with one.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: gpu
  namespace: machinewright
  annotations:
    machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
    machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "10"
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: gpu
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: gpu
    spec:
      metadata:
        labels:
          # Makes the autoscaler wait for a new Node's device plugin.
          cluster-api/accelerator: nvidia
      taints:
        - key: nvidia.com/gpu
          effect: NoSchedule
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1alpha1
          kind: OpenstackProviderSpec
          cloudsSecret:
            name: cloud-credentials
          cloudName: openstack
          userDataSecret:
            name: worker-user-data
          flavor: g1.large
          image: ubuntu
          availabilityZone: az1
          networks:
            - filter:
                name: machines
          securityGroups:
            - name: workers
