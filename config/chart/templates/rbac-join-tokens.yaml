{{- /* config/rbac/join-tokens.yaml says what each part is for. A test keeps the two in agreement. */ -}}
{{- if .Values.joinTokens }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machinewright-join-tokens
  namespace: kube-system
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright-join-tokens
  namespace: kube-system
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machinewright-join-tokens
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
