# yaml-language-server: $schema=../scenario.schema.json
scenario: A drain keeps within the budget
cluster:
  nodes: 3
  apply: web.yaml
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
  - invariant: {kind: Pod, selector: app=web, ready: true, count: {min: 2}}

  - description: Two of the three nodes are emptied, one after the other
    drain: {hosting: {selector: app=web}, limit: 2}
    as: drained
    timeout: 5m
  - error: {kind: Pod, selector: app=web, node: $drained}

  - description: The last node cannot be, because its pods have nowhere to go
    drain:
      match: {spec: {unschedulable: false}}
    as: last
    timeout: 10m
    refused: would violate the pod's disruption budget
  - assert: {why: deployment/web, reason: Cordoned}

  - uncordon: $drained
  - drain: $last
    timeout: 5m
  - assert: {kind: Deployment, name: web, match: {status: {readyReplicas: 3}}}
