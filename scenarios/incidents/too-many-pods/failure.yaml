# yaml-language-server: $schema=../../scenario.schema.json
scenario: A pod that was counted has finished, so the one too many is scheduled after all
description: The test times out as it waits for FailedScheduling. Five slots on each node show it as well as 110.
cluster:
  apply:
    - filler.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: nodes}
      spec: {minSize: 3, resources: {cpu: 2, memory: 4Gi, pods: 5}}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: leftover, annotations: {coracle.dev/run-time: 30s}}
      spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}
  - scale: {kind: ReplicaSet, name: filler, replicas: 14}
  - description: Every slot is taken when the pods are counted
    assert: {kind: Pod, ready: true, count: 15}
  - pick: {kind: Pod, name: leftover, field: spec.nodeName}
    as: freed
  - assert: {kind: Pod, name: leftover, match: {status: {phase: Succeeded}}}

  - apply: {apiVersion: v1, kind: Pod, metadata: {name: extra}, spec: {containers: [{name: main, image: pause}]}}
  - assert: {kind: Pod, name: extra, node: $freed, ready: true}
  - error: {event: FailedScheduling, about: pod/extra}
    for: 2m
  - description: Nothing is stuck, so the fault is the test's
    error: {why: cluster}
