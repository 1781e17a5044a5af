image:
  # A release's chart names that release's image. In the repository, it is what `cargo xtask image` builds.
  # It is the sidecar of waitForIdle too, so those pods must be able to pull it in their own namespaces.
  repository: localhost/berth
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves admission. With two, one can be away and no pod misses its profile.
replicas: 2

# Namespaces whose pods are never sent to Berth, besides kube-system and Berth's own.
# List those that the cluster needs in order to start, such as its network plugin's.
excludedNamespaces: []

# For a control plane that cannot reach pod addresses, such as EKS with an overlay network.
# Berth's namespace then needs the `privileged` Pod Security level, and a node for each replica.
hostNetwork: false

webhook:
  # 10250 when unset, which private GKE clusters let the API server reach.
  # With hostNetwork it is 9443, since the kubelet has 10250.
  port: null
  # How long the API server waits before it follows the profile's failurePolicy.
  timeoutSeconds: 5

metrics:
  # Plain HTTP: /metrics, /healthz and /readyz.
  port: 9480
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
  serviceMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

certificate:
  # A Secret in Berth's namespace with tls.crt, tls.key and ca.crt, such as cert-manager writes.
  # When unset, Berth issues and renews its own.
  existingSecret: ""
  # How long Berth's own certificates last. Each is replaced when a third of that is left.
  # It must be at least 30s, and under nine days it sets off the alert on expiry.
  lifetime: 8760h

# The pods that run a SchedulerPolicy. They share Berth's imagePullSecrets, priorityClassName,
# tolerations and nodeSelector.
scheduler:
  # An image with kube-scheduler on its PATH. When unset, the official one at the API server's version.
  image: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}

rbac:
  # Who may list PlacementProfiles and PlacementPools, in order to name them in their pods. These are
  # a ClusterRoleBinding's subjects, such as {kind: Group, name: developers}.
  viewers: []

crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true

log:
  level: info # debug, info, warn or error
  format: json # or text

# There is no memory limit, since a replica that is killed for memory serves no pods.
resources:
  requests: {cpu: 50m, memory: 64Mi}

# So that Berth can come back on a full cluster.
priorityClassName: system-cluster-critical

# Added to those for the control-plane taints, which Berth always has.
tolerations: []
nodeSelector: {}
# Replaces the default, which prefers a different node for each replica.
affinity: {}
podAnnotations: {}
podLabels: {}
