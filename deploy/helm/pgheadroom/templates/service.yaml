apiVersion: v1
kind: Service
metadata: {{ include "pgheadroom.own" . }}
spec:
  selector: {{ include "pgheadroom.selector" . }}
  ports:
    - { name: api, port: 7432, targetPort: api }
    {{- if eq .Values.autoscaler "hpa" }}
    - { name: aggregated, port: 443, targetPort: aggregated }
    {{- end }}
