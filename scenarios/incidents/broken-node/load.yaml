# 100 pods that reserve 21,627 MiB, which is a little more than three n1-standard-2 nodes have.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reservation}
spec:
  replicas: 100
  selector:
    matchLabels: {app: reservation}
  template:
    metadata:
      labels: {app: reservation}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {memory: 226775531}}}]
