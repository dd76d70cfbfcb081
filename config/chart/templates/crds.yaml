{{- /* They are here and not in crds/, because Helm never upgrades what is there. */}}
{{- if .Values.crds.install }}
{{- $foreign := splitList " " (include "machinewright.foreignCRDs" .) }}
{{- range splitList "\n---\n" (.Files.Get "files/crds.yaml") }}
{{- $crd := fromYaml . }}
{{- if not (has $crd.metadata.name $foreign) }}
---
apiVersion: {{ $crd.apiVersion }}
kind: CustomResourceDefinition
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "machinewright.labels" $ | nindent 4 }}
  annotations:
    {{- include "machinewright.keep" $ | nindent 4 }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
