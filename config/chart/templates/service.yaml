apiVersion: v1
kind: Service
metadata:
  name: machinewright-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: machinewright }
  ports: [{ name: metrics, port: 8081, targetPort: metrics }]
