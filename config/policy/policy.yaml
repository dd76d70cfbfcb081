# Refuses mistakes at `kubectl apply`, under our CRDs and OpenShift's alike.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-machines
spec:
  # Server-side apply compares this as a whole, so its defaults are written out.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: [v1beta1]
        operations: [UPDATE]
        resources: [machines]
        scope: "*"
  validations:
    - expression: >-
        oldObject.?spec.?providerID.orValue('') == '' ||
        oldObject.spec.providerID == object.?spec.?providerID.orValue('')
      message: spec.providerID cannot change once it is set; make a new Machine instead
    - expression: >-
        !has(oldObject.metadata.deletionTimestamp) || (
        object.?spec.?lifecycleHooks.?preDrain.orValue([]).all(hook,
        hook in oldObject.?spec.?lifecycleHooks.?preDrain.orValue([])) &&
        object.?spec.?lifecycleHooks.?preTerminate.orValue([]).all(hook,
        hook in oldObject.?spec.?lifecycleHooks.?preTerminate.orValue([])))
      message: spec.lifecycleHooks of a deleting Machine can only be removed; add hooks before deleting
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machinewright-machines
spec:
  policyName: machinewright-machines
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-machinesets
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [machine.openshift.io]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources: [machinesets]
        scope: "*"
  validations:
    - expression: object.?spec.?replicas.orValue(0) >= 0
      message: spec.replicas must be 0 or more
    - expression: >-
        oldObject == null || oldObject.?spec.?selector.orValue({}) == object.?spec.?selector.orValue({})
      message: spec.selector cannot change; make a new MachineSet instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machinewright-machinesets
spec:
  policyName: machinewright-machinesets
  validationActions: [Deny]
---
# The operator may write this one Secret. With another type, Kubernetes could fill it with a token.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-credentials-copy
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [secrets]
        scope: "*"
        resourceNames: [machinewright-credentials-copy]
  validations:
    - expression: object.type == 'machinewright/credentials-copy'
      message: this name is for the operator's copy of the credentials; choose another
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machinewright-credentials-copy
spec:
  policyName: machinewright-credentials-copy
  validationActions: [Deny]
