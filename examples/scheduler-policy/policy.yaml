# A second scheduler, which fills one node before it starts on the next.
apiVersion: berth.dev/v1alpha1
kind: SchedulerPolicy
metadata:
  name: binpack
spec:
  preset: HighNodeUtilization
---
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: packed
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: batch}
  podSelector:
    matchLabels: {app: packed}
  schedulerName: binpack
