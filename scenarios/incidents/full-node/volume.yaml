# A folder on the node of the group "storage", and a pod that claims it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: folder}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  local: {path: /mnt/link}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: coracle.dev/instance-group, operator: In, values: [storage]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: user}
spec:
  containers: [{name: main, image: app, volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
