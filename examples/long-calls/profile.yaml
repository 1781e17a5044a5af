# Gives a function that asks for it the time to finish its calls when its pod is deleted.
# It asks with the annotation `com.openfaas.profile: long-calls`.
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
