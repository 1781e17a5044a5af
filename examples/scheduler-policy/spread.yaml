# A like workload, which the profile leaves to the default scheduler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spread
  namespace: batch
spec:
  replicas: 4
  selector:
    matchLabels: {app: spread}
  template:
    metadata:
      labels: {app: spread}
    spec:
      containers:
        - name: app
          image: localhost/berth-pause:dev
          resources:
            requests: {cpu: 100m, memory: 64Mi}
