# The manual is docs/deploying.md in the runner's repository.

rpc:
  # Required: the Drone server's address, such as https://drone.example.com.
  url: ""
  # Required: a Secret in the release's namespace that holds the server's RPC secret.
  existingSecret: ""
  existingSecretKey: DRONE_RPC_SECRET

image:
  repository: ghcr.io/dronerunnerkube/drone-runner-kube
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The runner's variables (docs/configuration.md). They win over those that the
# chart derives from other values. Names that end in _SECRET, _SECRETS, _TOKEN or
# _PASSWORD are kept in a Secret, the rest in a ConfigMap.
env:
  # Disk that each build's pod reserves. Under disk pressure the kubelet first
  # evicts the pods that use more than they reserved.
  DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE: 1GiB

# Whether steps that write no request are sized from their history or a guess: apply,
# show or off (docs/sizing.md). Empty: the runner's default, apply. A policy overrides it.
learn: ""

# Secrets whose keys become variables. They win over env.
extraSecretNamesForEnvFrom: []

# The policy file (docs/configuration.md#policies): a list of policies, or its text as one string.
# Helm drops the decimal point of 16.0, here and in env. So write 16000m for ten
# cores or more, and for any cores in a stage total or a minimum.
policies: []
# - name: default
#   resources:
#     limit:
#       memory: 8GiB

rbac:
  # False: you grant the permissions yourself.
  create: true
  # Existing namespaces that builds run in. Each gets a Role and is searched for
  # orphans. Builds go to "default" if it is listed, else to the first.
  buildNamespaces: [default]
  # A fresh namespace for each stage. This grants every permission cluster-wide.
  perStageNamespaces: false
  # Optional permissions.
  leases: true          # a stage is not stranded if its runner dies before its pod exists
  attach: true          # pods/attach: steps start without waiting for the kubelet
  events: true          # the kubelet's own words in failure messages
  limitRanges: true     # pods are sized to fit the namespace's LimitRanges
  resourceQuotas: true  # doctor compares quotas with the configured sizes
  nodes: false          # reruns begin at Karpenter's spot notice, and doctor checks that pods fit a node; cluster-wide
  # ConfigMaps in the state namespace, for the history. True, false or auto: not
  # where that is the release's namespace and builds cannot run there.
  history: auto
  # Claims, for caches (docs/cache.md). True, false or auto: where env has DRONE_CACHE_STORAGE_CLASS.
  cache: auto
  # Set these two if you may. The built-in role "admin" cannot always grant them,
  # so as defaults they would fail an upgrade by a namespace's administrator.
  resize: false         # pods/resize: a pod grows with its steps, and shrinks as they end
  metrics: false        # metrics.k8s.io: images with no shell are measured too

serviceAccount:
  create: true
  # Empty: the release's full name.
  name: ""
  annotations: {}

# Two or more also get a PodDisruptionBudget and are spread over nodes.
replicaCount: 1
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Empty: env.DRONE_RUNNER_DRAIN_TIMEOUT (20s) plus 15 s to hand stages over.
# Set this alone, and the drain timeout becomes 15 s less than it.
terminationGracePeriodSeconds:

# The runner's own. Empty: requests of 100m CPU, 256Mi of memory and 64Mi of
# ephemeral storage, and a memory limit of 1Gi. Yours replace all of these.
resources: {}

monitoring:
  # Each is true, false or auto: on where the Prometheus Operator is installed.
  # Without a ServiceMonitor, the pods get prometheus.io/* annotations.
  serviceMonitor:
    enabled: auto
    interval: 30s
    # The labels that your Prometheus selects on, such as release: kube-prometheus-stack.
    labels: {}
  prometheusRule:
    enabled: auto
    labels: {}
  # A ConfigMap with the Grafana dashboard, for Grafana's sidecar.
  dashboard:
    enabled: auto
    labels:
      grafana_dashboard: "1"

service:
  type: ClusterIP
  port: 3000
  annotations: {}

# For the runner's pages. /metrics is on the same port and asks for no password.
ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  # - host: runner.example.com
  #   paths:
  #     - path: /
  #       pathType: Prefix
  tls: []

# For a cluster that assigns user and group numbers itself, as OpenShift does.
# True: the runner's pod and restricted build pods ask for none.
assignedIDs: false

# These pass the "restricted" Pod Security level.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# The rest are fields of the runner's own pod, not of builds.
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: two or more replicas prefer different nodes.
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []

nameOverride: ""
fullnameOverride: ""
