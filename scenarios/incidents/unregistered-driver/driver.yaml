# A CSI driver: a plugin on each node, a controller, and a class.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: hostpath.csi.k8s.io, annotations: {coracle.dev/simulate: "true"}}
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: hostpath}
provisioner: hostpath.csi.k8s.io
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: csi-plugin}
spec:
  selector:
    matchLabels: {app: csi, part: plugin}
  template:
    metadata:
      labels: {app: csi, part: plugin}
    spec:
      containers: [{name: plugin, image: hostpathplugin}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: csi-controller}
spec:
  selector:
    matchLabels: {app: csi, part: controller}
  template:
    metadata:
      labels: {app: csi, part: controller}
    spec:
      containers: [{name: provisioner, image: csi-provisioner}]
