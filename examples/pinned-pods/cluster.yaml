# A controller that sets nodeName takes its pods past any taint. This refuses such pods.
# Start with Warn: some storage systems, Longhorn among them, pin pods on purpose.
apiVersion: berth.dev/v1alpha1
kind: ClusterPlacement
metadata:
  name: cluster
spec:
  pinnedPods:
    action: Deny
