# Lets a one-node or three-node cluster run workloads on its control plane.
# With WhenNoWorkers instead, it closes by itself once a worker is Ready. Never closes it now.
apiVersion: berth.dev/v1alpha1
kind: ClusterPlacement
metadata:
  name: cluster
spec:
  controlPlane:
    schedulable: Always
