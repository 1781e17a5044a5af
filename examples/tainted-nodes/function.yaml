# A function's Deployment as OpenFaaS writes it, confined to the nodes labelled pool=functions.
# Those nodes are tainted, and the function has no way to ask for a toleration.
apiVersion: v1
kind: Namespace
metadata:
  name: openfaas-fn
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcode
  namespace: openfaas-fn
  labels: {faas_function: transcode}
spec:
  replicas: 1
  selector:
    matchLabels: {faas_function: transcode}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      name: transcode
      labels: {faas_function: transcode}
      annotations: {prometheus.io.scrape: "false"}
    spec:
      nodeSelector: {pool: functions}
      containers:
        - name: transcode
          image: localhost/berth-function:dev
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: write_timeout, value: "600"}
          readinessProbe:
            httpGet: {path: /_/health, port: 8080}
            periodSeconds: 2
