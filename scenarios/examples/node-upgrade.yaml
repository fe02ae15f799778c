# yaml-language-server: $schema=../scenario.schema.json
scenario: A rolling upgrade replaces every node within the budget
cluster:
  apply:
    - web.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: workers}
      spec:
        machineType: t3.medium
        minSize: 3
        bootTime: 90s
        rollingUpdate: {maxSurge: 3} # All the old nodes may be drained at once, so only the budget sets the pace.
timeout: 5m
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
  - invariant:
      - {kind: Pod, selector: app=web, ready: true, count: {min: 2}}
      - {kind: Node, ready: true, count: {min: 3, max: 6}}

  - patch: {kind: InstanceGroup, name: workers, with: {spec: {machineType: m5.large}}}
  - assert:
      - {kind: Node, selector: node.kubernetes.io/instance-type=t3.medium, count: 0}
      - {kind: InstanceGroup, name: workers, ready: true, match: {status: {updatedReplicas: 3}}}
      - {kind: Pod, selector: app=web, ready: true, count: 3}
    timeout: 15m

  - description: A budget that asks for every replica holds the next upgrade up
    patch: {kind: PodDisruptionBudget, name: web, with: {spec: {minAvailable: 3}}}
  - patch: {kind: InstanceGroup, name: workers, with: {spec: {machineType: m5.xlarge}}}
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
    for: 5m
  - assert: {why: ig/workers, reason: BudgetAllowsNoDisruption, cause: pdb/web}

  - patch: {kind: PodDisruptionBudget, name: web, with: {spec: {minAvailable: 2}}}
  - assert: {kind: Node, selector: node.kubernetes.io/instance-type=m5.large, count: 0}
  - assert: {validate: passes}
