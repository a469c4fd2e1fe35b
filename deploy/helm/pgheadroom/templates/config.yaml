{{- $name := printf "%s-config" (include "pgheadroom.name" .) }}
{{- $installed := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- if and (hasKey $installed "manifests.yaml") (not .Values.manifests) }}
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
