{{- /* Helm renders the templates in reverse order of their names, so this comes first. */}}
{{- if not (hasKey .Values "crds") }}
{{- fail "--reuse-values leaves out the values that are new in this chart; use --reset-then-reuse-values" }}
{{- end }}
{{- if and .Values.extraCA.pem .Values.extraCA.configMap }}
{{- fail "extraCA takes pem or configMap; remove one of them" }}
{{- end }}
