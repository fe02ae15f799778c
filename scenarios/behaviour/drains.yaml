# yaml-language-server: $schema=../scenario.schema.json
scenario: A roll says what blocks it, and ends within the budget once that allows
cluster:
  apply: manifests/guarded.yaml
steps:
  - assert: {kind: Node, ready: true, count: 2}
  - scale: {kind: Deployment, name: web, replicas: 4}
  - assert: {kind: Pod, ready: true, count: 4}
  - invariant: {kind: Pod, ready: true, count: {min: 3}}

  - patch: {kind: InstanceGroup, name: workers, with: {spec: {machineType: m5.large}}}
  - sleep: 10m
  - assert:
      - {kind: Node, count: 3}
      - kind: InstanceGroup
        match: {status: {conditions: [{reason: DrainBlocked}]}}
        cel: object.status.conditions[0].message.endsWith('The disruption budget web needs 4 healthy pods and has 4 currently')
    timeout: 0s

  - patch: {kind: PodDisruptionBudget, name: web, with: {spec: {maxUnavailable: 1}}}
  - assert: {kind: Pod, ready: true, count: 3}
  - assert:
      - {kind: InstanceGroup, ready: true, match: {status: {replicas: 2, updatedReplicas: 2}}}
      - {kind: Pod, ready: true, count: 4}
    timeout: 5m
---
scenario: A group that grows back keeps the node that it could not drain
cluster:
  apply: manifests/guarded.yaml
steps:
  - pick: {kind: Node, ready: true, limit: 2}
    as: before
  - scale: {kind: Deployment, name: web, replicas: 4}
  - invariant: {kind: Pod, ready: true, count: 4}
    timeout: 1m

  - scale: {kind: InstanceGroup, name: workers, replicas: 1}
  - assert:
      - {kind: Node, match: {spec: {taints: null}}, count: 1}
      - kind: Node
        match: {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler}, {key: node.kubernetes.io/unschedulable}]}}
        cel: object.spec.taints.size() == 2
        count: 1
    timeout: 10s
    for: 5m

  - scale: {kind: InstanceGroup, name: workers, replicas: 2}
  - assert: [{kind: Node, name: $before, match: {spec: {taints: null}}}, {kind: Node, count: 2}]
    timeout: 10s
    for: 1m
---
scenario: A pod that keeps coming back does not hold a drain up
cluster:
  apply:
    - manifests/web.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: workers}
      spec: {minSize: 0, maxSize: 1, replicas: 1, autoscale: false}
steps:
  - patch: {kind: Deployment, name: web, with: {spec: {replicas: 1, template: {spec: {tolerations: [{operator: Exists}]}}}}}
  - assert: {kind: Pod, ready: true, match: {spec: {tolerations: [{operator: Exists, key: null}]}}}
  - scale: {kind: InstanceGroup, name: workers, replicas: 0}
  - error: {kind: Node}
---
scenario: A scale-down whose evictions are refused is given up after two minutes
cluster:
  apply: manifests/guarded.yaml
steps:
  - assert: {kind: Node, ready: true, count: 2}
  - scale: {kind: Deployment, name: web, replicas: 4}
  - invariant: {kind: Pod, ready: true, count: 4}
    timeout: 1m
  - patch: {kind: Pod, selector: app=web, with: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}}}
  - patch: {kind: InstanceGroup, name: workers, with: {spec: {autoscale: true}}}

  - sleep: 12m
  - assert: {kind: Node, match: {spec: {taints: [{key: ToBeDeletedByClusterAutoscaler}]}}, count: 1}
    timeout: 0s
  - sleep: 1m
  - assert:
      - {kind: Node, match: {spec: {taints: null}}, count: 1}
      - {kind: Node, cel: "object.spec.?taints.orValue([]).map(t, t.key) == ['DeletionCandidateOfClusterAutoscaler']", count: 1}
      - {kind: InstanceGroup, match: {spec: {replicas: 2}}}
      - {kind: Event, namespace: "*", match: {reason: ScaleDownFailed}, count: 3}
    timeout: 0s
