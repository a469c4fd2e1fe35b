{{- define "pgheadroom.name" -}}
{{ ternary .Release.Name (printf "%s-pgheadroom" .Release.Name) (contains "pgheadroom" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "pgheadroom.selector" -}}
{{ dict "app.kubernetes.io/name" "pgheadroom" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{/* Takes the root, a name and a namespace. */}}
{{- define "pgheadroom.metadata" -}}
{{ dict "name" (index . 1) "namespace" (index . 2) "labels" (include "pgheadroom.selector" (first .) | fromJson) | toJson }}
{{- end }}

{{- define "pgheadroom.own" -}}
{{ include "pgheadroom.metadata" (list . (include "pgheadroom.name" .) .Release.Namespace) }}
{{- end }}

{{/* These two are empty for "no". */}}
{{- define "pgheadroom.tls" -}}
{{ if or .Values.tls.enabled .Values.tls.secret (ne .Values.autoscaler "none") }}yes{{ end }}
{{- end }}

{{- define "pgheadroom.stateful" -}}
{{ if and (hasKey .Values.config "limits") (not .Values.store.secret) }}yes{{ end }}
{{- end }}
