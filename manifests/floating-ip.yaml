# A server with a floating IP of its own, which is released with it.
# It needs the two Secrets that machine.yaml describes.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: floating-ip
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
      floatingIPNetwork: public # A router must lead there from the first port's subnet.
