# yaml-language-server: $schema=../scenario.schema.json
scenario: A node with a condition that the policy names is drained and replaced
cluster:
  nodes: 2
  apply:
    - manifests/pair.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: Cluster
      metadata: {name: settings}
      spec: {nodeRepair: {conditions: [ReadonlyFilesystem], after: 2m}}
steps:
  - assert: {kind: Pod, ready: true, count: 2}
  - log: {nodes: {ready: true, limit: 1}, line: Remounting filesystem read-only}
    as: broken
  - log: {nodes: {conditions: {ReadonlyFilesystem: false}}, line: "task docker:7 blocked for more than 120 seconds."}
    as: deadlocked
  - assert: [{kind: Node, name: "$broken,$deadlocked"}, {kind: Node, count: 2}]
    for: 119s
  - sleep: 1m
  - assert:
      - {kind: Node, name: $broken, count: 0}
      - {kind: Node, name: $deadlocked}
      - {kind: Node, count: 2}
      - {kind: Node, ready: true}
      - {kind: Pod, ready: true, count: 2}
    timeout: 0s
---
scenario: A repair waits for a budget, and ends when the condition clears
cluster:
  nodes: 2
  apply:
    - manifests/pair.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: Cluster
      metadata: {name: settings}
      spec: {nodeRepair: {conditions: [ReadonlyFilesystem], after: 2m}}
steps:
  - patch: {kind: PodDisruptionBudget, name: web, with: {spec: {maxUnavailable: 0}}}
  - invariant: {kind: Pod, ready: true, count: 2}
    timeout: 1m
  - log: {nodes: {ready: true, limit: 1}, line: Remounting filesystem read-only}
    as: broken
  - sleep: 7m
  - assert:
      - {kind: Node, name: $broken, match: {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler}]}}}
      - {kind: Node, ready: true, count: 3}
    timeout: 0s

  - delete: {kind: NodeFault, name: $broken}
  - assert:
      - {kind: Node, name: $broken, match: {spec: {taints: null}}}
      - {kind: Node, ready: true, count: 2}
---
scenario: A repair policy that would replace every node is refused
cluster:
  nodes: 0
steps:
  - apply:
      apiVersion: coracle.dev/v1alpha1
      kind: Cluster
      metadata: {name: settings}
      spec: {nodeRepair: {conditions: [Ready], after: soon}}
    refused: ["spec.nodeRepair.conditions[0]", spec.nodeRepair.after]
