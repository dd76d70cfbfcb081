{{- /* The container and the pod's spec are named, so that `container` and `pod` can be merged over them. */}}
{{- define "machinewright.container" -}}
name: operator
image: {{ include "machinewright.image" . | quote }}
{{- if kindIs "map" .Values.image }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end }}
args:
  - run
  - --leader-elect
  - --log-format=json
  {{- range .Values.args }}
  - {{ quote . }}
  {{- end }}
{{- $proxy := .Values.proxy }}
{{- if or $proxy.httpProxy $proxy.httpsProxy $proxy.noProxy .Values.extraEnv }}
env:
  {{- range $name, $value := dict "HTTP_PROXY" $proxy.httpProxy "HTTPS_PROXY" $proxy.httpsProxy "NO_PROXY" $proxy.noProxy }}
  {{- if $value }}
  - { name: {{ $name }}, value: {{ quote $value }} }
  {{- end }}
  {{- end }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
ports:
  - { name: metrics, containerPort: 8081 }
  - { name: health, containerPort: 9440 }
livenessProbe:
  httpGet: { path: /healthz, port: health }
  timeoutSeconds: 10
  failureThreshold: 9
readinessProbe:
  httpGet: { path: /readyz, port: health }
  timeoutSeconds: 10
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.securityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if or (include "machinewright.caConfigMap" .) .Values.extraVolumeMounts }}
volumeMounts:
  {{- if include "machinewright.caConfigMap" . }}
  - { name: extra-ca, mountPath: /etc/pki/ca-trust/extracted/pem, readOnly: true }
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "machinewright.pod" -}}
serviceAccountName: machinewright
terminationGracePeriodSeconds: 70
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.podSecurityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- toYaml . | nindent 2 }}
{{- end }}
containers:
  - {{ mergeOverwrite (include "machinewright.container" . | fromYaml) (.Values.container | default dict) | toJson }}
{{- if or (include "machinewright.caConfigMap" .) .Values.extraVolumes }}
volumes:
  {{- with include "machinewright.caConfigMap" . }}
  - name: extra-ca
    configMap:
      name: {{ quote . }}
      items: [{ key: {{ quote $.Values.extraCA.key }}, path: tls-ca-bundle.pem }]
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: machinewright
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: { app.kubernetes.io/name: machinewright }
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "machinewright") (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- if or .Values.podAnnotations .Values.extraCA.pem }}
      annotations:
        {{- /* The certificates are read once, so new ones need new pods. */}}
        {{- with .Values.extraCA.pem }}
        checksum/extra-ca: {{ sha256sum . | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    spec:
      {{- mergeOverwrite (include "machinewright.pod" . | fromYaml) (.Values.pod | default dict) | toYaml | nindent 6 }}
