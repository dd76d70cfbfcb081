{{- /* The files are links to what kustomize installs, so that there is one source. */}}
{{- $files := list "operator" "deployment" }}
{{- if .Values.joinTokens }}{{ $files = append $files "join-tokens" }}{{ end }}
{{- if .Values.remediation }}{{ $files = append $files "remediation" }}{{ end }}
{{- if .Values.admissionPolicy }}{{ $files = append $files "policy" }}{{ end }}
{{- $namespace := printf "namespace: %q\n" .Release.Namespace }}
{{- range $files }}
{{- $text := $.Files.Get (printf "files/%s.yaml" .) | replace "namespace: machinewright\n" $namespace }}
{{- range splitList "\n---\n" $text }}
{{- $object := fromYaml . }}
{{- if eq $object.kind "Deployment" }}
{{- $pod := $object.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $object.spec "replicas" $.Values.replicas }}
{{- $_ = set $container "image" ($.Values.image | default $container.image) }}
{{- $_ = set $container "args" (concat $container.args $.Values.args) }}
{{- $_ = mergeOverwrite $container $.Values.container }}
{{- $_ = mergeOverwrite $pod $.Values.pod }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
