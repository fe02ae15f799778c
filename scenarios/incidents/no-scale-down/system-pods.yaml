# Two pods for each of five nodes, of which one at a time may be disrupted.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reschedulable, namespace: kube-system}
spec:
  replicas: 10
  selector:
    matchLabels: {app: reschedulable}
  template:
    metadata:
      labels: {app: reschedulable}
      annotations: {coracle.dev/startup-delay: 20s}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: reschedulable}
      containers: [{name: main, image: pause, resources: {requests: {cpu: 100m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: reschedulable, namespace: kube-system}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: reschedulable}
