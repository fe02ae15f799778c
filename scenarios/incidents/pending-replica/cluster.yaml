# A kOps cluster with one tainted control-plane node and one worker, and a critical add-on that wants two hosts.
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: control-plane}
spec: {role: ControlPlane, minSize: 1, maxSize: 1}
---
apiVersion: coracle.dev/v1alpha1
kind: InstanceGroup
metadata: {name: nodes}
spec: {machineType: t3.medium, minSize: 1, maxSize: 1}
---
apiVersion: coracle.dev/v1alpha1
kind: Cluster
metadata: {name: kops}
spec:
  clusterAutoscaler: {enabled: false}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebs-csi-controller, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: ebs-csi-controller}
  template:
    metadata:
      labels: {app: ebs-csi-controller}
    spec:
      priorityClassName: system-cluster-critical
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: ebs-csi-controller}
      containers: [{name: ebs-plugin, image: aws-ebs-csi-driver}]
