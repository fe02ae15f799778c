# yaml-language-server: $schema=../../scenario.schema.json
scenario: With room, a local volume is prepared and bound, and its pod runs on its node
cluster:
  apply: cluster.yaml
steps:
  - pick: {kind: Node, group: storage, ready: true}
    as: host
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: prepare}
      spec: {nodeName: $host, restartPolicy: Never, containers: [{name: main, image: busybox}]}
  - assert: {kind: Pod, name: prepare, match: {status: {phase: Succeeded}}}

  - apply: volume.yaml
  - assert:
      - {kind: PersistentVolumeClaim, name: data, match: {spec: {volumeName: folder}, status: {phase: Bound}}}
      - {kind: Pod, name: user, node: $host, ready: true}
