# Gives a function that asks for it replicas when it is full, and the time to finish its calls when
# a pod is deleted. It asks with the annotation `com.openfaas.profile: long-calls`.
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: long-calls
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: openfaas-fn}
  termination:
    preset: OpenFaaS
    longestRequest: 10m # for a function whose write_timeout is not in its pod spec
  load:
    preset: OpenFaaS
    autoscale:
      maxReplicas: 5
      scaleDownAfter: 15s
