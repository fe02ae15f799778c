# A pod that mounts two subPaths of one claim of the driver's.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: hostpath, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: user}
spec:
  containers:
    - name: main
      image: app
      volumeMounts:
        - {name: data, mountPath: /a, subPath: a}
        - {name: data, mountPath: /b, subPath: b}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
