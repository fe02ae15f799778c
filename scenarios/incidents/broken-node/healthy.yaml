# yaml-language-server: $schema=../../scenario.schema.json
scenario: A node that is cut off does not count as capacity, so enough are added for every pod
cluster:
  apply:
    apiVersion: coracle.dev/v1alpha1
    kind: InstanceGroup
    metadata: {name: minions}
    spec: {machineType: n1-standard-2, minSize: 3, maxSize: 6}
steps:
  - partition: {ready: true, limit: 1}
    as: broken
  - assert:
      kind: Node
      name: $broken
      match:
        spec:
          taints:
            - {key: node.kubernetes.io/unreachable, effect: NoSchedule}
            - {key: node.kubernetes.io/unreachable, effect: NoExecute}
    timeout: 65s

  - apply: load.yaml
  - sleep: 3m
  - assert:
      - {kind: Pod, ready: true, count: 100}
      - {kind: Pod, node: $broken, count: 0}
      - {kind: Node, count: 5}
      - {kind: Node, ready: true, count: 4}
    timeout: 0s
