# A function as OpenFaaS writes it. A call may take ten minutes, and a pod takes one at a time.
# Apply it after the profile, in the namespace openfaas-fn.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render
  namespace: openfaas-fn
  labels: {faas_function: render}
spec:
  selector:
    matchLabels: {faas_function: render}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {faas_function: render}
      annotations: {com.openfaas.profile: long-calls}
    spec:
      containers:
        - name: render
          image: localhost/berth-function:dev
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: write_timeout, value: "600"}
            - {name: max_inflight, value: "1"}
          readinessProbe:
            httpGet: {path: /_/health, port: 8080}
            periodSeconds: 1
