# Two system pods with no budget, and a pod under the others' budget that can never run, and so spends it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: add-on, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: add-on}
  template:
    metadata:
      labels: {app: add-on}
    spec:
      containers: [{name: main, image: dns, ports: [{containerPort: 53, hostPort: 53}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stuck, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: reschedulable, size: huge}
  template:
    metadata:
      labels: {app: reschedulable, size: huge}
    spec:
      containers: [{name: main, image: pause, resources: {requests: {cpu: 9}}}]
