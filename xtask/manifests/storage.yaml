# The kinds of storage.k8s.io, each with every field that it has.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: wide, finalizers: [example.com/hold]}
provisioner: disk.example.com
parameters: {type: ssd}
reclaimPolicy: Retain
mountOptions: [noatime]
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
  - matchLabelExpressions: [{key: failure-domain.beta.kubernetes.io/zone, values: [east-a, east-b]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: wide, finalizers: [example.com/hold]}
driverName: disk.example.com
parameters: {iops: "3000"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com, finalizers: [example.com/hold]}
spec:
  attachRequired: false
  podInfoOnMount: true
  volumeLifecycleModes: [Persistent, Ephemeral]
  storageCapacity: true
  fsGroupPolicy: File
  tokenRequests: [{audience: vault, expirationSeconds: 600}, {audience: ""}]
  requiresRepublish: true
  seLinuxMount: true
  nodeAllocatableUpdatePeriodSeconds: 10
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  drivers: [{name: disk.example.com, nodeID: i-1, topologyKeys: [example.com/zone], allocatable: {count: 16}}]
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: wide, finalizers: [example.com/hold]}
storageClassName: wide
nodeTopology: {matchLabels: {beta.kubernetes.io/os: linux}, matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [a]}]}
capacity: 1024
maximumVolumeSize: 512
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: wide, finalizers: [example.com/hold]}
spec: {attacher: disk.example.com, nodeName: wide, source: {persistentVolumeName: data}}
status:
  attached: true
  attachmentMetadata: {device: /dev/sdb}
  attachError: {message: busy, time: "2026-01-01T00:00:00Z", errorCode: 8}
  detachError: {message: busy}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: inline}
spec:
  attacher: disk.example.com
  nodeName: wide
  source:
    inlineVolumeSpec:
      accessModes: [ReadWriteOnce]
      csi: {driver: disk.example.com, volumeHandle: vol-1}
      mountOptions: [noatime]
      persistentVolumeReclaimPolicy: Retain
      volumeMode: Filesystem
      storageClassName: ""
