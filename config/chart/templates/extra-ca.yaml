{{- if .Values.extraCA.pem }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: machinewright-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
data:
  {{ quote .Values.extraCA.key }}: {{ quote .Values.extraCA.pem }}
{{- end }}
