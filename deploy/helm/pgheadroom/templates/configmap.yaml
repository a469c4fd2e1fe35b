{{- /* A document's own kind, or a list item's in YAML or JSON. A reference to a Secret is indented further. */}}
{{- if regexMatch "(?m)(^(- | {0,2}| {12}\")|[{,]\\s*)\"?kind\"?:\\s*[\"']?Secret\\b" .Values.manifests }}
{{- fail "`manifests` holds a Secret, which would end up in a ConfigMap: leave it out, and name the service's `server` in `config`" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "pgheadroom.own" . }}
data:
  pgheadroom.yaml: {{ toYaml .Values.config | toJson }}
  {{- with .Values.manifests }}
  manifests.yaml: {{ toJson . }}
  {{- end }}
