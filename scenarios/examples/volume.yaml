# yaml-language-server: $schema=../scenario.schema.json
scenario: A pod waits for its disk, and starts once that can be attached
steps:
  - volumeFault: {class: standard, operation: attach, failure: the controller is down}
  - apply:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec:
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 1Gi}}
      - apiVersion: v1
        kind: Pod
        metadata: {name: database}
        spec:
          containers:
            - name: main
              image: postgres:17
              volumeMounts: [{name: data, mountPath: /data}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  - assert: {event: FailedAttachVolume, about: pod/database, message: the controller is down}
  - assert: {kind: Pod, name: database, ready: false}
    for: 10m

  - volumeFault: {class: standard, operation: attach}
    id: repair
  - assert: {kind: Pod, name: database, ready: true}
    timeout: 3m
  - assert:
      metric: storage_operation_duration_seconds_count
      labels: {operation_name: volume_attach, status: success}
      rise: 1
      since: repair
