{{- /* config/policy/policy.yaml says what each part is for. A test keeps the two in agreement. */ -}}
{{- if .Values.admissionPolicy }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-machines
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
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
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
  policyName: machinewright-machines
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-machinesets
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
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
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
  policyName: machinewright-machinesets
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-credentials-copy
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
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
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
  policyName: machinewright-credentials-copy
  validationActions: [Deny]
{{- end }}
