# One replica that takes five seconds to start. An ordinary drain takes it down for that long.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: default
spec:
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: storefront
          image: localhost/berth-function:dev
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: fault, value: quit} # This server then exits at SIGTERM.
          lifecycle:
            preStop: {sleep: {seconds: 5}} # Time for every kube-proxy to stop sending it requests.
          readinessProbe:
            httpGet: {path: /_/health, port: 8080}
            initialDelaySeconds: 5
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: default
spec:
  selector: {app: storefront}
  ports:
    - {name: http, port: 8080}
