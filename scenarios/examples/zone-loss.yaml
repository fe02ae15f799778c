# yaml-language-server: $schema=../scenario.schema.json
scenario: A service outlives the loss of a zone
cluster:
  apply:
    - web.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: workers}
      spec: {minSize: 3, zones: [us-east-2a, us-east-2b, us-east-2c]}
timeout: 2m
steps:
  - description: One replica runs in each zone, on its one node
    assert:
      kind: Pod
      selector: app=web
      ready: true
      count: 3
      cel: objects.all(a, objects.exists_one(b, a.spec.nodeName == b.spec.nodeName))
  - invariant: {kind: Pod, selector: app=web, ready: true, count: {min: 2}}

  - partition: {zone: us-east-2a}
    as: lost
  - assert:
      - {kind: Node, zone: us-east-2a, conditions: {Ready: Unknown}}
      - {kind: Deployment, name: web, match: {status: {readyReplicas: 2}}}
  - assert: {why: deployment/web, cause: node/$lost}

  - description: The budget is spent, so no other replica may be evicted
    evict: {selector: app=web, ready: true, limit: 1}
    refused: would violate the pod's disruption budget

  - description: After five minutes the lost replica is made again in another zone
    assert: {kind: Pod, selector: app=web, ready: true, count: 3}
    timeout: 6m
  - error: {kind: Pod, selector: app=web, node: $lost, ready: true}

  - description: The zone comes back, and stops the pod that was replaced. Nothing moves back by itself
    heal: {zone: us-east-2a}
  - assert:
      - {validate: passes}
      - {kind: Pod, selector: app=web, node: $lost, count: 0}
