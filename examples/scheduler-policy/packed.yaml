# The workload that the profile selects.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: packed
  namespace: batch
spec:
  replicas: 4
  selector:
    matchLabels: {app: packed}
  template:
    metadata:
      labels: {app: packed}
    spec:
      containers:
        - name: app
          image: localhost/berth-pause:dev
          resources:
            requests: {cpu: 100m, memory: 64Mi}
