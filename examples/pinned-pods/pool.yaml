# Sets the nodes labelled pool=gpu aside. Pods ask for them with `berth.dev/profile: gpu`.
apiVersion: berth.dev/v1alpha1
kind: PlacementPool
metadata:
  name: gpu
spec:
  selector:
    matchLabels: {pool: gpu}
  taints:
    - {key: dedicated, value: gpu, effect: NoSchedule}
  deletionPolicy: Revert
---
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: gpu
spec:
  namespaceSelector: {}
  pools: [gpu]
