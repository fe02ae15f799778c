# yaml-language-server: $schema=../scenario.schema.json
scenario: The pods of a node that is cut off move after five minutes
cluster:
  apply: web.yaml
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
  - partition: {hosting: {selector: app=web}, limit: 1}
    as: lost
  - assert:
      kind: Node
      name: $lost
      conditions: {Ready: Unknown}
      match:
        spec:
          taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]
    timeout: 90s
  - assert:
      - {validate: fails, message: is not ready}
      - {why: deployment/web, cause: node/$lost}

  - description: Its pod tolerates the taint for 300 seconds
    error: {kind: Pod, selector: app=web, cel: has(object.metadata.deletionTimestamp)}
    for: 4m50s
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}

  - heal: $lost
  - assert:
      - {validate: passes}
      - {kind: Pod, selector: app=web, count: 3}
