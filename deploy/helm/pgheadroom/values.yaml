# Built from the repository's Dockerfile.
image:
  repository: pgheadroom
  tag: ""                 # default: the chart's appVersion
  pullSecrets: []

# pgheadroom.yaml. A change reaches running pods within about a minute. Keep passwords out: write ${NAME}, and set `env`.
# It only creates limits: change one with `pgheadroom limits set`.
config: {}
# The fleet's manifests, as one text: --set-file manifests=fleet.yaml. It goes into a ConfigMap, so it may hold no Secret.
manifests: ""
env: []
envFrom: []
extraArgs: []

# A Secret with the key reader. With limits it needs holder too, and admin to change one.
tokensSecret: pgheadroom-tokens

# Where the services and agents run. Default: the release's namespace.
watchNamespaces: []

# none, keda or hpa. A cluster has one provider of external metrics, so with KEDA installed it cannot be hpa.
autoscaler: none
# Report decisions, and tell every HPA to hold.
shadow: false

# A Secret whose key holds the URL of a PostgreSQL, through which replicas share limits.
store:
  secret: ""
  key: url
# With limits and no store, one replica keeps them on a volume. That is so once `config` has the key `limits`.
state:
  storageClass: ""
  size: 1Gi

# Default: 2, or 1 with limits and no store.
replicas: null

# On when `autoscaler` is set. The chart makes its own authority, unless `secret` names one with tls.crt, tls.key and ca.crt.
tls:
  enabled: false
  # With this, you make the ConfigMap pgheadroom-ca for holders, and for KEDA the Secret pgheadroom-client.
  secret: ""
  # For `autoscaler: hpa` with such a Secret: its ca.crt.
  ca: ""

resources:
  requests: { cpu: 100m, memory: 64Mi }
  limits: { memory: 512Mi }
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
