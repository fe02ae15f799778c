# yaml-language-server: $schema=../../scenario.schema.json
scenario: Each operation on a disk of the default class is counted once
cluster:
  nodes: 1
steps:
  - repeat:
      times: 2
      steps:
        - apply: user.yaml
          id: round
        - assert:
            - {kind: Pod, name: user, ready: true}
            - {metric: pv_collector_bound_pv_count, labels: {storage_class: standard}, value: 1}
        - delete: {kind: Pod, name: user}
        - delete: {kind: PersistentVolumeClaim, name: data}
        - assert:
            - {kind: PersistentVolume, count: 0}
            - {metric: pv_collector_bound_pv_count, value: 0}
            - &once
              metric: storage_operation_duration_seconds_count
              labels: {status: success, migrated: "false", volume_plugin: "kubernetes.io/csi:disk.coracle.dev", operation_name: volume_provision}
              since: round
              rise: 1
            - {<<: *once, labels: {status: success, operation_name: volume_attach}}
            - {<<: *once, labels: {status: success, operation_name: volume_mount}}
            - {<<: *once, labels: {status: success, operation_name: volume_detach}}
            - {<<: *once, labels: {status: success, operation_name: volume_delete}}
  - assert:
      metric: storage_operation_duration_seconds_count
      labels: {status: success, migrated: "false", volume_plugin: "kubernetes.io/csi:disk.coracle.dev"}
      value: 10
