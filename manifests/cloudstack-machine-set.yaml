# A pool on CloudStack that replaces broken Machines, and turns over when its template changes.
# It needs the two Secrets that cloudstack-machine.yaml describes.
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
          kind: CloudstackProviderSpec
          credentialsSecret:
            name: cloud-credentials
          environment: east
          userDataSecret:
            name: worker-user-data
          zone: zone-a
          template: ubuntu-24.04
          serviceOffering: small
          networks:
            - name: nodes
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
