# Pods that ask for nothing but a slot.
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: filler}
spec:
  replicas: 0
  selector:
    matchLabels: {app: filler}
  template:
    metadata:
      labels: {app: filler}
    spec:
      containers: [{name: main, image: pause}]
