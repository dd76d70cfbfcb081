{{- /* config/default/guard.yaml says what each part is for. A test keeps the two in agreement. */ -}}
{{- $existing := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "machinewright-guard" }}
{{- if and .Values.crds.guard (not (include "machinewright.isForeign" (list $ $existing))) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-guard
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
  annotations:
    {{- include "machinewright.keep" . | nindent 4 }}
spec:
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [customresourcedefinitions]
        scope: "*"
        resourceNames:
          - machines.machine.openshift.io
          - machinesets.machine.openshift.io
          - nodepools.machinewright.io
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [namespaces]
        scope: "*"
        resourceNames: [{{ .Release.Namespace | quote }}]
  validations:
    - expression: "false"
      message: >-
        this would delete every Machine and its server; if that is meant, first delete the
        ValidatingAdmissionPolicyBinding machinewright-guard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: machinewright-guard
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
  annotations:
    {{- include "machinewright.keep" . | nindent 4 }}
spec:
  policyName: machinewright-guard
  validationActions: [Deny]
{{- end }}
