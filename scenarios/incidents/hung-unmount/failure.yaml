# yaml-language-server: $schema=../../scenario.schema.json
scenario: A condition that has been true for eight hours gives no new event
description: A test that reuses the node expects one AUFSUmountHung event, and finds none.
cluster:
  nodes: 1
  apply: monitor.yaml
steps:
  - log: &hang {nodes: "*", line: "INFO: task umount.aufs:21568 blocked for more than 120 seconds."}
  - assert: {event: AUFSUmountHung, count: 1}
  - pick: {kind: Event, match: {reason: AUFSUmountHung}, field: firstTimestamp}
    as: then
  - sleep: 8h

  - log: *hang
  - description: The first events have expired, and only the temporary rule gives another
    assert:
      - {kind: Event, match: {source: {component: kernel-monitor}}, count: 1}
      - {kind: Event, match: {reason: TaskHung, count: 1}, count: 1}
      - {event: AUFSUmountHung, count: 1}
    for: 1m
  - assert:
      - kind: Node
        match: {status: {conditions: [{type: KernelDeadlock, status: "True", lastTransitionTime: $then}]}}
      - {why: cluster, reason: NodeCondition, cause: node, message: KernelDeadlock}
