{{- /* config/rbac/cloud-nodes.yaml says what each part is for. A test keeps the two in agreement. */ -}}
{{- if .Values.cloudNodes }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-cloud-nodes
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machinewright-cloud-nodes
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-cloud-nodes
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
