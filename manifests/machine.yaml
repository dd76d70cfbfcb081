# One server on OpenStack. It needs two Secrets in its namespace:
#
#   kubectl -n machinewright create secret generic cloud-credentials --from-file=clouds.yaml
#   kubectl -n machinewright create secret generic worker-user-data --from-file=userData=cloud-init.yaml
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker
  namespace: machinewright
  labels:
    # Any name for the cluster. On OpenShift, its infrastructure name.
    machine.openshift.io/cluster-api-cluster: demo
spec:
  providerSpec:
    value:
      apiVersion: machine.openshift.io/v1alpha1
      kind: OpenstackProviderSpec
      cloudsSecret:
        name: cloud-credentials
      cloudName: openstack # The entry in clouds.yaml.
      userDataSecret:
        name: worker-user-data
      flavor: m1.small
      image: ubuntu
      keyName: demo
      networks:
        - filter:
            name: machines
      securityGroups:
        - name: workers
