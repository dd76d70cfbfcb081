# Workers for whatever pods are pending, of the cheapest flavor that holds them. See docs/nodepools.md.
apiVersion: machinewright.io/v1alpha1
kind: NodePool
metadata:
  name: general
  namespace: machinewright
spec:
  flavors:
    names: [m1.small, m1.large]
  zones:
    - name: az1
    - name: az2
  minNodes: 1
  limits:
    nodes: 50
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
    spec:
      providerSpec:
        # As in a MachineSet, but without flavor and availabilityZone.
        value:
          apiVersion: machine.openshift.io/v1alpha1
          kind: OpenstackProviderSpec
          cloudsSecret:
            name: cloud-credentials
          cloudName: openstack
          userDataSecret:
            name: worker-user-data
          image: ubuntu
          networks:
            - filter:
                name: machines
          securityGroups:
            - name: workers
