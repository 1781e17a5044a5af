# Any other server, with the profile that holds its SIGTERM while it has open connections.
# It asks with the annotation `berth.dev/profile: wait-for-idle`.
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata:
  name: wait-for-idle
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: default}
  termination:
    waitForIdle: true
    longestRequest: 10m
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  namespace: default
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
      annotations: {berth.dev/profile: wait-for-idle}
    spec:
      containers:
        - name: reports
          image: localhost/berth-function:dev
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: fault, value: quit} # This server then exits at SIGTERM, whatever it is doing.
          readinessProbe:
            httpGet: {path: /_/health, port: 8080}
            periodSeconds: 1
