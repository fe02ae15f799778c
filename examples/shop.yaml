# A shop that outgrows its node. Each replica asks for 1.2 of a t3.medium's 2 CPUs, so the group grows to four nodes.
apiVersion: coracle.dev/v1alpha1
kind: Cluster
metadata:
  name: shop
spec:
  clusterAutoscaler:
    scanInterval: 1s # upstream's default is 10s
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  machineType: t3.medium
  minSize: 1
  maxSize: 1
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata:
  name: workers
spec:
  machineType: t3.medium
  minSize: 1
  maxSize: 6
  zones: [us-east-2a, us-east-2b]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 4
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # `validate cluster` fails while a critical pod is pending, so `--wait` waits for the group to grow.
      priorityClassName: system-cluster-critical
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 1200m, memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shop}
