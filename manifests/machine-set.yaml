# A pool of workers that replaces broken Machines, and turns over when its template changes.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: pool
  namespace: machinewright
  annotations:
    machinewright/rollout: RollingUpdate
spec:
  replicas: 1
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: pool
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: pool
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
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: pool
  namespace: machinewright
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: pool
  # More than this at once, and the cause is unlikely to be the Machines: none is replaced.
  maxUnhealthy: 1
  unhealthyConditions:
    - { type: Ready, status: "False", timeout: 5m }
    - { type: Ready, status: Unknown, timeout: 5m }
