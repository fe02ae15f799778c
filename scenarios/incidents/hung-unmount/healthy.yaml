# yaml-language-server: $schema=../../scenario.schema.json
scenario: On a fresh node a hung unmount sets the condition and gives both events, and a second only counts as a hung task
cluster:
  apply: monitor.yaml
steps:
  - assert:
      - {kind: Node, conditions: {KernelDeadlock: false}, count: 3}
      - {kind: Event, match: {source: {component: kernel-monitor}}, count: 0}

  - log: &hang {nodes: "*", line: "INFO: task umount.aufs:21568 blocked for more than 120 seconds."}
  - assert:
      - {kind: Event, match: {source: {component: kernel-monitor}, reason: TaskHung, count: 1}, count: 3}
      - &once {kind: Event, match: {source: {component: kernel-monitor}, reason: AUFSUmountHung, count: 1}, count: 3}
      - {kind: Event, match: {reason: TaskHung}, cel: object.?source.?host.orValue('') == object.involvedObject.name, count: 3}
    timeout: 0s
  - pick: {kind: Event, match: {reason: AUFSUmountHung}, field: firstTimestamp}
    as: then
  - invariant:
      kind: Node
      match: {status: {conditions: [{type: KernelDeadlock, status: "True", lastTransitionTime: $then}]}}

  - sleep: 1m
  - log: *hang
  - assert:
      - {kind: Event, match: {source: {component: kernel-monitor}, reason: TaskHung, count: 2}, count: 3}
      - *once
      - {event: AUFSUmountHung, count: 3}
    timeout: 0s
