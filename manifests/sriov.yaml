# A server with an ordinary first port, and an SR-IOV virtual function on a second network.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: sriov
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
      configDrive: true # Tells the guest which interface is which.
      networks:
        - filter:
            name: machines
      securityGroups:
        - name: workers
      ports:
        - networkID: storage # An ID or a name.
          nameSuffix: sriov
          vnicType: direct
          portSecurity: false # Also leaves out the security groups.
          tags:
            - sriov
