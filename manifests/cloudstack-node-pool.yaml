# Workers on CloudStack for whatever pods are pending. See docs/nodepools.md.
# It needs the two Secrets that cloudstack-machine.yaml describes.
apiVersion: machinewright.io/v1alpha1
kind: NodePool
metadata:
  name: general
  namespace: machinewright
spec:
  # Service offerings.
  flavors:
    names: [small, Large Instance]
  zones:
    - name: zone-a
    - name: zone-b
  minNodes: 1
  limits:
    nodes: 50
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
    spec:
      providerSpec:
        # As in a MachineSet, but without serviceOffering and zone.
        value:
          apiVersion: machine.openshift.io/v1alpha1
          kind: CloudstackProviderSpec
          credentialsSecret:
            name: cloud-credentials
          environment: east
          userDataSecret:
            name: worker-user-data
          template: ubuntu-24.04
          networks:
            - name: nodes
