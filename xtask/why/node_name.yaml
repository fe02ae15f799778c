# Pods that bypass the scheduler, with claims that only the scheduler would have bound.

a_bare_pod_with_two_claims:
  objects: {PersistentVolumeClaim/data: {}, PersistentVolumeClaim/logs: {}}
  pinned:
    Pod/web:
      pod:
        nodeName: $NODE
        volumes:
          - &data {name: data, persistentVolumeClaim: {claimName: data}}
          - {name: logs, persistentVolumeClaim: {claimName: logs}}
  setup: pin
  ask: [pod/web, pvc/data, ""]
  finds: NodeNameBypassesScheduler Pod/web
  says: [sets nodeName, WaitForFirstConsumer]
  fixes: [by a selector, what the scheduler would]
  cured: kubectl wait --for condition=Ready pod/web

a_deployment_with_a_static_volume:
  objects:
    StorageClass/local: {provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
    PersistentVolume/disk: {storageClassName: local, hostPath: {path: /mnt/disk}}
    PersistentVolumeClaim/data: {storageClassName: local}
  pinned:
    Deployment/web: {pod: {nodeName: $NODE, volumes: [*data]}}
  setup: pin
  ask: [deploy/web]
  finds: NodeNameBypassesScheduler Deployment/web
  says: [class local]
  fixes: [by a selector, what the scheduler would]
  cured: ready deploy/web

# Mending one claim by hand would only move the trouble to the next replica.
a_stateful_set:
  objects: {}
  pinned:
    StatefulSet/web:
      replicas: 2
      pod: {nodeName: $NODE}
      volumeClaimTemplates:
        - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  setup: pin
  ask: [sts/web, ""]
  finds: NodeNameBypassesScheduler StatefulSet/web
  says: [claim data-web-0]
  fixes: [by a selector]
  cured: ready sts/web

a_job:
  objects: {PersistentVolumeClaim/data: {}}
  pinned:
    Job/fill: {pod: {nodeName: $NODE, restartPolicy: Never, volumes: [*data]}}
  setup: pin
  ask: [job/fill]
  finds: NodeNameBypassesScheduler Job/fill
  says: [sets nodeName]
  fixes: [by a selector, what the scheduler would]
  cured: kubectl wait --for condition=Complete job/fill
