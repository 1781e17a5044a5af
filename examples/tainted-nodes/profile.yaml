# Lets every function onto the nodes that were set aside with:
#   kubectl label node NAME pool=functions
#   kubectl taint node NAME dedicated=functions:NoSchedule
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: functions
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: openfaas-fn}
  podSelector:
    matchExpressions: [{key: faas_function, operator: Exists}]
  nodeSelector: {pool: functions}
  tolerations:
    - {key: dedicated, value: functions, effect: NoSchedule}
  termination:
    preset: OpenFaaS
