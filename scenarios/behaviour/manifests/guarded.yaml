# Two nodes that the autoscaler leaves alone, and four slow replicas under a budget that allows no disruption.
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: workers}
spec: {minSize: 1, maxSize: 2, replicas: 2, autoscale: false}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0 # A scenario scales it once both nodes are ready, so that each gets two.
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {coracle.dev/startup-delay: 20s}
    spec:
      containers: [{name: web, image: web, resources: {requests: {cpu: 200m}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: web}
