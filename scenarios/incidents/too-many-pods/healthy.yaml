# yaml-language-server: $schema=../../scenario.schema.json
scenario: One pod too many is refused until a slot is free
cluster:
  nodes: 3
  apply: filler.yaml
steps:
  - scale: {kind: ReplicaSet, name: filler, replicas: 330}
  - assert: {kind: Pod, ready: true, count: 330}

  - apply: {apiVersion: v1, kind: Pod, metadata: {name: extra}, spec: {containers: [{name: main, image: pause}]}}
  - assert:
      - {event: FailedScheduling, about: pod/extra, message: "0/3 nodes are available: 3 Too many pods."}
      - {kind: Pod, name: extra, match: {status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}}}
  - sleep: 1m
  - assert: {why: pod/extra, reason: NoRoom}

  - scale: {kind: ReplicaSet, name: filler, replicas: 329}
  - assert: {kind: Pod, name: extra, ready: true}
  - pick: {kind: Pod, name: extra, field: spec.nodeName}
    as: freed
  - assert: {kind: Pod, selector: app=filler, node: $freed, count: 109}
