{{- $name := printf "%s-config" (include "pgheadroom.name" .) }}
{{- $secret := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- /* Where the chart of 0.1.0 keeps them. */}}
{{- $configMap := (lookup "v1" "ConfigMap" .Release.Namespace (include "pgheadroom.name" .)).data | default dict }}
{{- $installed := get $secret "manifests.yaml" | b64dec | default (get $configMap "manifests.yaml") }}
{{- if and (trimAll "-" $installed) (not .Values.manifests) }}
{{- fail "this upgrade would drop the release's manifests, and its services would no longer scale: give --set-file manifests=FILE again, or --set manifests=--- to drop them" }}
{{- end }}
{{- /* Both may hold passwords. */}}
apiVersion: v1
kind: Secret
metadata: {{ include "pgheadroom.metadata" (list . $name .Release.Namespace) }}
data:
  pgheadroom.yaml: {{ toYaml .Values.config | b64enc }}
  {{- with .Values.manifests }}
  manifests.yaml: {{ b64enc . }}
  {{- end }}
