# A pod that mounts the claim "data".
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
