# yaml-language-server: $schema=../../scenario.schema.json
scenario: A full node refuses the pod that was to prepare its local volume
description: The pod names its node, so no scheduler holds it back. The test reports that it "ran to completion".
cluster:
  apply: [cluster.yaml, ../too-many-pods/filler.yaml]
steps:
  - pick: {kind: Node, group: storage, ready: true}
    as: full
  - patch: {kind: ReplicaSet, name: filler, with: {spec: {replicas: 110, template: {spec: {nodeName: $full}}}}}
  - assert: {kind: Pod, node: $full, ready: true, count: 110}

  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: prepare}
        spec: &pinned {nodeName: $full, containers: [{name: main, image: busybox}]}
      - volume.yaml
  - assert:
      - &refused {kind: Pod, name: prepare, match: {status: {phase: Failed, reason: OutOfpods}}}
      - event: OutOfpods
        about: pod/prepare
        message: "Node didn't have enough resource: pods, requested: 1, used: 110, capacity: 110"
        count: 1
      - event: FailedScheduling
        about: pod/user
        message: 1 Too many pods, 2 node(s) didn't find available persistent volumes to bind
  - assert: {why: pod/prepare, reason: RefusedByNode}

  - description: Room comes too late for the pod that has failed, but not for one that waits or for a new one
    scale: {kind: ReplicaSet, name: filler, replicas: 108}
  - assert:
      - {kind: Pod, name: user, node: $full, ready: true}
      - {kind: PersistentVolumeClaim, name: data, match: {spec: {volumeName: folder}}}
  - apply: {apiVersion: v1, kind: Pod, metadata: {name: again}, spec: *pinned}
  - assert: [{kind: Pod, name: again, ready: true}, *refused]
