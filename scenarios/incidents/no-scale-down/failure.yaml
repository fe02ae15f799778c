# yaml-language-server: $schema=../../scenario.schema.json
scenario: No node is removed, and each names the pod that keeps it
description: A test that waits for a smaller cluster times out after twenty minutes, and learns nothing.
cluster:
  apply: {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: workers}, spec: {minSize: 3, maxSize: 5}}
steps:
  - scale: {kind: InstanceGroup, name: workers, replicas: 5}
  - assert: {kind: Node, ready: true, count: 5}
  - apply: system-pods.yaml
  - assert: {kind: Pod, namespace: kube-system, ready: true, count: 10}
  - apply: add-ons.yaml
  - assert: {kind: Node, count: 5}
    for: 20m
  - assert: {kind: Node, match: {spec: {taints: null}}}

  - description: Two nodes hold a system pod that has no budget
    assert:
      kind: Instance
      match: {status: {scaleDown: {reason: UnmovableKubeSystemPod}}}
      cel: object.status.scaleDown.message.startsWith('pod kube-system/add-on-')
      count: 2

  - description: The other three wait for a budget that is spent
    assert:
      - kind: Instance
        match: {status: {scaleDown: {reason: NotEnoughPdb}}}
        cel: >
          object.status.scaleDown.message.matches(
            '^pod kube-system/.* is under the budget kube-system/reschedulable, which allows no disruption$')
        count: 3
      - {metric: cluster_autoscaler_unremovable_nodes_count, labels: {reason: NotEnoughPdb}, value: 3}
  - pick: {kind: Instance, match: {status: {scaleDown: {reason: NotEnoughPdb}}}}
    as: held
  - assert: {why: node/$held, reason: BudgetSpent, cause: pdb/reschedulable}
