# Three replicas that are ready at once. The scheduler gives each an empty node, if there is one.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: web, resources: {requests: {cpu: 900m}}}]
