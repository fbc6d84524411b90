# One image holds the operator and every service that it runs. Build it from the Dockerfile.
image:
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, which must exist here and in every namespace that has a resource.
  pullSecrets: []

# The namespaces to watch. Empty watches all; otherwise the operator gets rights in these alone.
namespaces: []

crds:
  # Turn this off for a second release in one cluster.
  install: true

# Adds Graff's resources to the built-in view, edit and admin roles.
aggregateRoles: true

operator:
  # One leads; the others take over.
  replicas: 2
  logLevel: info
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# The pods that Graff runs for a resource, such as a switch's proxy. A change here, or of the image,
# reaches each resource through one canary pod.
pods:
  # How long that canary runs before it is promoted.
  bakeTime: 30s
  resources:
    requests: {cpu: 50m, memory: 48Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# A ConfigMap with private CAs. The operator and the pods that it runs trust the one of this name in their own
# namespace, where there is one, and have its files in /etc/graff/ca.
caConfigMap: ""

# Gets each rollout's transitions as CloudEvents. Nothing waits for it.
sink:
  url: ""
  # A Secret in this namespace, whose key `token` is sent as a bearer token.
  tokenSecret: ""

bundles:
  # Where devices reach a BundleServer that has neither publicUrl nor expose. {namespace} and {name}
  # stand for the server's.
  publicUrl: ""
  # The Prometheus that releases' queries ask. Whoever writes a BundleRelease can read any one number from it.
  prometheusUrl: ""
  # An origin unpacks artifacts and makes patches in memory. Edges take pods.resources.
  originResources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}

# Where the pods that Graff runs send their traces. A change reaches them as one of `pods` does.
tracing:
  # An OTLP/HTTP URL, such as http://tempo.monitoring:4318. Empty sends none.
  endpoint: ""
  # The share that is recorded of the requests that bring no trace.
  sampleRatio: 0.1

# For the Prometheus operator: they scrape Graff's operator, and the pods that it runs.
podMonitors:
  enabled: false
  # What your Prometheus selects PodMonitors by.
  labels: {}
  # At most 1m, since the alerts look back two minutes.
  interval: 30s

# files/alerts.yaml, as a PrometheusRule.
alerts:
  enabled: false
  # What your Prometheus selects PrometheusRules by.
  labels: {}
  # The names of alerts to leave out.
  disabled: []

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

# They limit who reaches the operator, and the pods that it runs in the namespaces below.
networkPolicies:
  enabled: false
  # They must exist. Default: `namespaces`. While both are empty, only the operator has a policy.
  namespaces: []
  # NetworkPolicy peers that may reach port 8080, and port 9090. Empty admits everyone, even where
  # another policy denies by default.
  clients: []
  scrapers: []
