# yaml-language-server: $schema=../scenario.schema.json
scenario: A partitioned node's pods are replaced after five minutes, and stay Terminating until it heals
cluster:
  apply: manifests/web.yaml
steps:
  - assert: {kind: Pod, ready: true, count: 3}
  - partition: {hosting: {selector: app=web}, limit: 1}
    as: lost
  - assert: [{kind: Node, ready: true, count: 3}, {kind: Pod, ready: true, count: 3}]
    for: 39s
  - assert: {kind: Pod, cel: has(object.metadata.deletionTimestamp), count: 0}
    for: 5m
  - assert: [{kind: Node, ready: true, count: 2}, {kind: Pod, ready: true, count: 2}]
    timeout: 0s
  - assert:
      - {kind: Node, ready: true, count: 2}
      - {kind: Pod, ready: true, count: 3}
      - {kind: Pod, cel: has(object.metadata.deletionTimestamp), count: 1}
    timeout: 25s
    for: 10m

  - heal: $lost
  - assert:
      - {kind: Node, ready: true, match: {spec: {taints: null}}, count: 3}
      - {kind: Pod, ready: true, count: 3}
      - {kind: Pod, count: 3}
    timeout: 0s
---
scenario: A short partition costs no pod
cluster:
  apply: manifests/web.yaml
steps:
  - pick: {kind: Pod, ready: true, limit: 3}
    as: before
  - partition: {hosting: {selector: app=web}, limit: 1}
    as: lost
  - sleep: 4m
  - heal: $lost
  - sleep: 10m
  - assert: {kind: Pod, name: $before, ready: true}
    timeout: 0s
---
scenario: The out-of-service taint frees a partitioned node's pods at once
cluster:
  apply: manifests/web.yaml
steps:
  - assert: {kind: Pod, ready: true, count: 3}
  - partition: {hosting: {selector: app=web}, limit: 1}
    as: lost
  - sleep: 1m
  - patch:
      kind: Node
      name: $lost
      with: [{op: add, path: /spec/taints/-, value: {key: node.kubernetes.io/out-of-service, value: nodeshutdown, effect: NoExecute}}]
  - assert:
      - {kind: Pod, node: $lost, count: 0}
      - {kind: Pod, ready: true, count: 3}
      - {kind: Node, ready: true, count: 2}
    timeout: 1s
---
scenario: A killed machine goes unreachable and is replaced, even if its fault is deleted
cluster:
  nodes: 2
  apply: manifests/pair.yaml
steps:
  - assert: {kind: Pod, ready: true, count: 2}
  - kill: {ready: true, limit: 1}
    as: dead
  - heal: $dead
    jitter: 0s
    refused: killed
  - delete: {kind: NodeFault, name: $dead, wait: false}
  - assert: {kind: Node, name: $dead, conditions: {Ready: Unknown}}
    timeout: 55s
  - assert:
      - {kind: Node, name: $dead, count: 0}
      - {kind: Node, ready: true, count: 2}
      - {kind: Pod, ready: true, count: 2}
      - {kind: Pod, count: 2}
      - {kind: NodeFault, count: 0}
    timeout: 20s
---
scenario: Nothing is evicted while every zone is down
cluster:
  apply:
    - manifests/web.yaml
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: nodes}, spec: {minSize: 4, zones: [a, b]}}
steps:
  - scale: {kind: Deployment, name: web, replicas: 4}
  - assert: {kind: Pod, ready: true, count: 4}

  - partition: {zone: a}
  - sleep: 2m
  - description: Both nodes of the zone are being emptied, ten seconds apart
    assert: &emptied
      kind: Node
      match: {spec: {taints: [{effect: NoExecute}]}}
      count: 2
      cel: >
        objects.map(n, timestamp(n.spec.taints.filter(t, t.effect == 'NoExecute')[0].timeAdded)).max() -
        objects.map(n, timestamp(n.spec.taints.filter(t, t.effect == 'NoExecute')[0].timeAdded)).min() == duration('10s')
    timeout: 0s

  - partition: {zone: b}
  - error: {kind: Pod, cel: has(object.metadata.deletionTimestamp)}
    for: 10m
  - error: {kind: Node, match: {spec: {taints: [{effect: NoExecute}]}}}
    timeout: 0s

  - heal: {zone: b}
  - sleep: 6m
  - assert: [*emptied, {kind: Node, ready: true, count: 2}, {kind: Pod, ready: true, count: 4}]
    timeout: 0s
