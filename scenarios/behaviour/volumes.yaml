# yaml-language-server: $schema=../scenario.schema.json
scenario: A production class is served in its own zone, and wins as the default
cluster:
  apply:
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: nodes}, spec: {minSize: 3, zones: [a, b, c]}}
    - manifests/claim.yaml
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: zonal, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: ebs.csi.aws.com
      volumeBindingMode: WaitForFirstConsumer
      allowedTopologies: [{matchLabelExpressions: [{key: topology.ebs.csi.aws.com/zone, values: [b]}]}]
    - manifests/db.yaml
steps:
  - pick: {kind: Node, zone: b}
    as: node
  - assert:
      - {kind: Pod, name: db, node: $node, ready: true}
      - {kind: PersistentVolume, match: {spec: {csi: {driver: ebs.csi.aws.com}}}}
---
scenario: A pod waits out each delay and failure that is injected
cluster:
  nodes: 1
  apply:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: slow, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
    provisioner: disk.coracle.dev
steps:
  - volumeFault: {class: slow, operation: provision, delay: 30s}
  - volumeFault: {class: slow, operation: attach, failure: busy}
  - volumeFault: {class: slow, operation: mount, delay: 10m}
  - apply: [manifests/claim.yaml, manifests/db.yaml]
  - assert: {event: FailedScheduling, about: pod/db, message: pod has unbound immediate PersistentVolumeClaims}
    timeout: 2s
  - assert: {event: FailedAttachVolume, about: pod/db, message: busy}

  - volumeFault: {class: slow, operation: attach}
  - assert: {event: SuccessfulAttachVolume, about: pod/db, message: succeeded}
  - assert: {kind: Pod, name: db, ready: false}
    for: 9m
  - assert: {kind: Pod, name: db, ready: true}
    timeout: 2m
---
scenario: A claim grows once a node has its disk
cluster:
  nodes: 1
  apply:
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: now, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: kubernetes.io/aws-ebs
      allowVolumeExpansion: true
    - manifests/claim.yaml
timeout: 2s
steps:
  - patch: {kind: pvc, name: data, match: {status: {phase: Bound}}, with: {spec: {resources: {requests: {storage: 1500Mi}}}}}
  - assert: {kind: pvc, name: data, match: {status: {capacity: {storage: 1Gi}, conditions: [{type: FileSystemResizePending}]}}}
  - apply: manifests/db.yaml
  - assert: {kind: pvc, name: data, match: {status: {capacity: {storage: 2Gi}, conditions: null}}}
---
scenario: A disk serves one node at a time
cluster:
  nodes: 2
  apply: [manifests/claim.yaml, manifests/db.yaml]
timeout: 2s
steps:
  - assert: {kind: Pod, name: db, ready: true}
  - pick: {kind: Node, match: {status: {volumesAttached: null}}}
    as: other
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: second}
      spec:
        nodeName: $other
        containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  - assert:
      - {event: FailedAttachVolume, about: pod/second, message: Volume is already used by pod(s) db}
      - {kind: Pod, name: second, ready: false}

  - delete: {kind: Pod, name: db}
  - assert:
      - {kind: Pod, name: second, ready: true}
      - {kind: Node, name: $other, cel: object.status.volumesAttached.size() == 1}
      - {kind: Node, match: {status: {volumesAttached: null}}, count: 1}
---
scenario: Many pods at once each hear of their disk, and of no failure
steps:
  - assert: {kind: Node, ready: true, count: 3}
  - apply: manifests/stateful-set.yaml
  - scale: {kind: StatefulSet, name: db, replicas: 30}
  - sleep: 2s
  - assert:
      - {event: SuccessfulAttachVolume, count: 30}
      - {kind: Event, namespace: "*", match: {type: Warning}, count: 0}
    timeout: 0s
---
scenario: A volume that is deleted before its claim waits for its disk
cluster:
  nodes: 1
  apply:
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: slow, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: disk.coracle.dev
    - manifests/claim.yaml
steps:
  - volumeFault: {class: slow, operation: delete, delay: 2m}
  - delete: {kind: PersistentVolume, match: {status: {phase: Bound}}, wait: false}
  - delete: {kind: PersistentVolumeClaim, name: data}
  - assert: {kind: PersistentVolume, count: 1}
    for: 1m
  - error: {kind: PersistentVolume}
    timeout: 70s
---
scenario: An attachment on a dead node goes with its volume
cluster:
  apply:
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: kept, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: disk.coracle.dev
      reclaimPolicy: Retain
    - manifests/claim.yaml
    - manifests/db.yaml
steps:
  - partition: {hosting: {name: db, ready: true}}
  - sleep: 2m
  - delete: {kind: Pod, name: db, gracePeriod: 0s}
  - delete: {kind: PersistentVolumeClaim, name: data}
  - assert: {kind: VolumeAttachment, count: 1}
    for: 2s
  - delete: {kind: PersistentVolume, limit: 1}
    timeout: 2s
  - error: {kind: VolumeAttachment}
    timeout: 2s
---
scenario: A cloud refuses a disk beyond its largest
cluster:
  nodes: 1
  apply:
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ebs}, provisioner: ebs.csi.aws.com}
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Ei}}} # Rounding it up must not overflow.
steps:
  - assert: {event: ProvisioningFailed, about: pvc/data, message: at most 65536 GiB}
