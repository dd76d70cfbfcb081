{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: machinewright
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "machinewright.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: machinewright }
  endpoints:
    - port: metrics
      # The series have labels of their own, such as `namespace` and `service`, that the alerts use.
      honorLabels: true
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
