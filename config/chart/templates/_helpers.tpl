{{- define "machinewright.labels" -}}
app.kubernetes.io/name: machinewright
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- /* For what neither Helm nor Argo CD may ever delete. */}}
{{- define "machinewright.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{- define "machinewright.image" -}}
{{- $image := .Values.image -}}
{{- if kindIs "string" $image -}}
{{ $image | default (printf "machinewright:%s" .Chart.AppVersion) }}
{{- else if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- /* The ConfigMap with further CA certificates, if there is one. */}}
{{- define "machinewright.caConfigMap" -}}
{{ if .Values.extraCA.pem }}machinewright-ca{{ else }}{{ .Values.extraCA.configMap }}{{ end }}
{{- end }}

{{- /* The names of our CRDs that the cluster has from elsewhere. Helm would refuse to update them. */}}
{{- define "machinewright.foreignCRDs" -}}
{{- range splitList "\n---\n" (.Files.Get "files/crds.yaml") -}}
{{- $name := (fromYaml .).metadata.name -}}
{{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name -}}
{{- if include "machinewright.isForeign" (list $ $existing) }} {{ $name }}{{ end -}}
{{- end -}}
{{- end }}

{{- /* Takes the root and the result of a lookup. Empty unless that exists and is not this release's. */}}
{{- define "machinewright.isForeign" -}}
{{- $release := (first .).Release -}}
{{- with last . -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . -}}
{{- if or (ne $name $release.Name) (ne $namespace $release.Namespace) }}true{{ end -}}
{{- end -}}
{{- end }}
