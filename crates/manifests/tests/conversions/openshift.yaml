apiVersion: config.openshift.io/v1
kind: Scheduler
metadata: {name: cluster}
spec:
  mastersSchedulable: true
  profile: HighNodeUtilization
  defaultNodeSelector: type=user-node, region=east
  policy: {name: ""}
  profileCustomizations: {dynamicResourceAllocation: Enabled}
---
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
  annotations: {openshift.io/node-selector: ""}
