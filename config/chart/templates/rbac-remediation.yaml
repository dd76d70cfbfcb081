{{- /* config/rbac/remediation.yaml says what each part is for. A test keeps the two in agreement. */ -}}
{{- if .Values.remediation }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-remediation
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.ext-remediation/aggregate-to-ext-remediation: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright-remediation
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-remediation
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
