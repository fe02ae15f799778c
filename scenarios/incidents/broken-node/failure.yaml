# yaml-language-server: $schema=../../scenario.schema.json
scenario: A node that is cut off still counts towards maxSize, and four pods stay short of memory
description: All that the test says is that too many pods are still not running.
cluster:
  apply:
    apiVersion: coracle.dev/v1alpha1
    kind: InstanceGroup
    metadata: {name: minions}
    spec: {machineType: n1-standard-2, minSize: 3, maxSize: 4}
steps:
  - partition: {ready: true, limit: 1}
    as: broken
  - sleep: 65s
  - apply: load.yaml
  - sleep: 3m
  - assert:
      - {kind: Node, count: 4}
      - {kind: Node, ready: true, count: 3}
      - {kind: Pod, ready: true, count: 96}
      - kind: Pod
        conditions: {PodScheduled: false}
        cel: object.status.conditions[0].?message.orValue('').contains('1 node(s) had untolerated taint(s), 3 Insufficient memory')
        count: 4
      - {event: NotTriggerScaleUp, about: pod/reservation-*, message: max node group size reached}
    timeout: 0s

  - description: The group, validation and why all name the broken node
    assert:
      - {kind: InstanceGroup, name: minions, match: {status: {conditions: [{message: node $broken is not ready}]}}}
      - {validate: fails, message: [$broken, is not ready]}
      - {why: deployment/reservation, cause: node/$broken}
      - {why: deployment/reservation, fix: maxSize}
