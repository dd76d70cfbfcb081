{{- /* Helm renders the templates in reverse order of their names, so this comes first. */}}
{{- if not (hasKey .Values "extraVolumeMounts") }}
{{- /* With --reuse-values, Helm puts the old chart's defaults in the place of this one's. */}}
{{- range $key, $value := mergeOverwrite (.Files.Get "files/values.yaml" | fromYaml) .Values }}
{{- $_ := set $.Values $key $value }}
{{- end }}
{{- end }}
{{- if and .Values.extraCA.pem .Values.extraCA.configMap }}
{{- fail "extraCA takes pem or configMap; remove one of them" }}
{{- end }}
