# Holds a deleted pod until its calls have finished, and adds replicas before a function is full.
# A function asks for it with the annotation `com.openfaas.profile: long-calls`.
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
