apiVersion: openfaas.com/v1
kind: Profile
metadata: {name: spot, namespace: openfaas}
spec:
  runtimeClassName: gvisor
  tolerations:
    - {key: spot, operator: Exists, effect: NoSchedule}
    - {key: dedicated, operation: Equal, value: functions}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: lifecycle, operator: In, values: [spot]}]
  resources:
    limits: {nvidia.com/gpu: 1, cpu: 0.5}
  strategy: {type: Recreate}
