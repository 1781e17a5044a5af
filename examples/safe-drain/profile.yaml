# Whoever drains a node, storefront's pod stops only once its replacement is Ready.
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: safe-drain
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: default}
  podSelector:
    matchLabels: {app: storefront}
  eviction:
    strategy: Surge
