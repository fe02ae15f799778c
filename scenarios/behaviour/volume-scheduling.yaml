# yaml-language-server: $schema=../scenario.schema.json
scenario: A pod whose volume is in an empty zone makes that zone's group grow
cluster:
  apply:
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: a}, spec: {minSize: 1, maxSize: 3, zones: [a]}}
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: b}, spec: {minSize: 0, maxSize: 3, zones: [b]}}
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: c}, spec: {minSize: 0, maxSize: 3, zones: [c]}}
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: far, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: disk.coracle.dev
      allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [c]}]}]
steps:
  - apply: [manifests/claim.yaml, manifests/db.yaml]
  - assert: {event: FailedScheduling, about: pod/db, message: 1 node(s) didn't match PersistentVolume's node affinity}
    timeout: 2s
  - assert:
      - {kind: Pod, name: db, ready: true}
      - {kind: InstanceGroup, name: "a,c", match: {spec: {replicas: 1}}}
      - {kind: InstanceGroup, name: b, match: {spec: {replicas: 0}}}
    timeout: 1m
    for: 1m
---
scenario: A node takes disks up to its limit, and another when the limit rises
cluster:
  nodes: 1
  apply:
    - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.coracle.dev, annotations: {coracle.dev/attach-limit: "1"}}, spec: {}}
    - manifests/claim.yaml
    - manifests/db.yaml
timeout: 7s
steps:
  - assert: {kind: Pod, name: db, ready: true}
  - apply:
      - manifests/stateful-set.yaml
      - apiVersion: v1
        kind: Pod
        metadata: {name: sharer}
        spec:
          containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  - assert:
      - {event: FailedScheduling, about: pod/db-0, message: 1 node(s) exceed max volume count}
      - {kind: Pod, name: "db,sharer", ready: true}
  - patch: {kind: CSIDriver, name: disk.coracle.dev, with: {metadata: {annotations: {coracle.dev/attach-limit: "2"}}}}
  - assert: {kind: Pod, name: db-0, ready: true}
---
scenario: A claim for one pod goes to the next when its pod leaves or is preempted
cluster:
  apply:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}
    - manifests/db.yaml
timeout: 4s
steps:
  - assert: {kind: Pod, name: db, ready: true}
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: second}
      spec:
        containers: &containers [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
        volumes: &volumes [{name: data, persistentVolumeClaim: {claimName: data}}]
  - assert: {event: FailedScheduling, about: pod/second, message: ReadWriteOncePod access mode already in-use}
  - delete: {kind: Pod, name: db}
  - assert: {kind: Pod, name: second, ready: true}

  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: urgent}
      spec: {priorityClassName: system-cluster-critical, containers: *containers, volumes: *volumes}
  - assert: [{event: Preempted, about: pod/second}, {kind: Pod, name: urgent, ready: true}]
---
scenario: A pod waits for an outside provisioner for ten minutes at a time
cluster:
  nodes: 1
  apply:
    - apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: nfs, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
      provisioner: nfs.example.com
      volumeBindingMode: WaitForFirstConsumer
    - manifests/claim.yaml
    - manifests/db.yaml
steps:
  - assert: {event: ExternalProvisioning, about: pvc/data, message: "'nfs.example.com'"}
  - assert:
      - {kind: PersistentVolume, count: 0, allowUnknown: true}
      - {kind: Pod, name: db, match: {spec: {nodeName: null}}}
    for: 9m
  - assert: {event: FailedScheduling, about: pod/db, message: "binding volumes: context deadline exceeded"}
    timeout: 2m
---
scenario: A StatefulSet's pod on a killed node comes back with its disk after the forced detach
cluster:
  apply: manifests/stateful-set.yaml
steps:
  - assert: {kind: Pod, name: db-0, ready: true}
  - pick: {kind: PersistentVolume, field: metadata.uid}
    as: disk
  - kill: {hosting: {name: db-0}}
    as: dead
  - assert: {kind: Pod, name: db-0, cel: "object.spec.nodeName != '$dead'"}
    timeout: 2m
  - assert: {kind: Pod, name: db-0, ready: false}
    for: 5m
  - assert: {event: FailedAttachVolume, about: pod/db-0, message: Volume is already exclusively attached to one node}
    timeout: 0s
  - assert:
      - {kind: Pod, name: db-0, ready: true, cel: "object.spec.nodeName != '$dead'"}
      - {kind: PersistentVolume, match: {metadata: {uid: $disk}}}
    timeout: 70s
---
scenario: The out-of-service taint frees a disk at once
cluster:
  apply: manifests/stateful-set.yaml
steps:
  - partition: {hosting: {name: db-0, ready: true}}
    as: lost
  - sleep: 1m
  - patch:
      kind: Node
      name: $lost
      with: [{op: add, path: /spec/taints/-, value: {key: node.kubernetes.io/out-of-service, effect: NoExecute}}]
  - assert: {kind: Pod, name: db-0, ready: true, cel: "object.spec.nodeName != '$lost'"}
---
scenario: Nodes that are yet to come have their driver's limit
cluster:
  apply:
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: nodes}, spec: {minSize: 0, maxSize: 6}}
    - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.coracle.dev, annotations: {coracle.dev/attach-limit: "1"}}, spec: {}}
    - manifests/stateful-set.yaml
steps:
  - scale: {kind: StatefulSet, name: db, replicas: 3}
  - assert:
      - {event: TriggeredScaleUp, about: pod/db-0, message: 0->3}
      - {kind: Pod, ready: true, count: 3, cel: "objects.all(a, objects.exists_one(b, a.spec.nodeName == b.spec.nodeName))"}
