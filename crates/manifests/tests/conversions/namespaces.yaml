apiVersion: v1
kind: NamespaceList
items:
  - metadata:
      name: batch
      annotations:
        scheduler.alpha.kubernetes.io/node-selector: pool=batch,ssd=true
        scheduler.alpha.kubernetes.io/defaultTolerations: '[{"Key": "batch", "Operator": "Exists"}]'
        scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "batch", "operator": "Exists"}]'
  - metadata:
      name: kube-system
      annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=system}
  - metadata: {name: default}
