# One VM on CloudStack. It needs two Secrets in its namespace (docs/cloudstack.md has the formats):
#
#   kubectl -n machinewright create secret generic cloud-credentials --from-file=cloud-config
#   kubectl -n machinewright create secret generic worker-user-data --from-file=userData=cloud-init.yaml
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker
  namespace: machinewright
  labels:
    machine.openshift.io/cluster-api-cluster: demo
spec:
  providerSpec:
    value:
      apiVersion: machine.openshift.io/v1alpha1
      kind: CloudstackProviderSpec
      credentialsSecret:
        name: cloud-credentials
      environment: east # Not needed if the Secret has only one.
      userDataSecret:
        name: worker-user-data
      project: kubernetes
      zone: zone-a
      template: ubuntu-24.04
      serviceOffering: custom
      customSize: { cpus: 4, cpuMHz: 2000, memoryMiB: 8192 }
      rootDiskGiB: 40
      dataDisk: { offering: custom, sizeGiB: 100 }
      networks:
        - name: nodes
        - name: storage
          ipAddress: 10.2.0.200
      keyPair: admin
      affinityGroups: [spread]
      securityGroups: [workers]
      tags:
        team: web
