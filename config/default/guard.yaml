# Deleting these CRDs or the namespace deletes every Machine, and so every server.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: machinewright-guard
spec:
  # Server-side apply compares this as a whole, so its defaults are written out.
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
        resourceNames: [machinewright]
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
spec:
  policyName: machinewright-guard
  validationActions: [Deny]
