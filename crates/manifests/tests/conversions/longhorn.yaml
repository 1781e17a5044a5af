apiVersion: longhorn.io/v1beta2
kind: Setting
metadata: {name: taint-toleration, namespace: longhorn-system}
value: "storage=true:NoSchedule; etcd:NoExecute;any:"
---
defaultSettings:
  taintToleration: "old=true:NoSchedule"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: longhorn-default-setting, namespace: longhorn-system}
data:
  default-setting.yaml: |-
    system-managed-components-node-selector: "role:storage;example.com/disk:ssd"
