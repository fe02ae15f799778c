# yaml-language-server: $schema=../../scenario.schema.json
scenario: The count of provisioned volumes stays at one while a second cannot be provisioned
description: >
  A test read 1 before and after it made a claim, and could not say why. In that run the volume did appear, and the
  cause is not known. This is one way to the same reading, and here the cause is named.
cluster:
  nodes: 1
  apply: user.yaml
steps:
  - assert: {kind: Pod, name: user, ready: true}
  - delete: {kind: Pod, name: user}
  - delete: {kind: PersistentVolumeClaim, name: data}

  - volumeFault: {class: standard, operation: provision, failure: the quota of disks is spent}
  - apply: user.yaml
  - assert:
      metric: storage_operation_duration_seconds_count
      labels: {operation_name: volume_provision, status: success}
      value: 1
    for: 2m
  - assert: {why: pvc/data, reason: ProvisioningFailed, message: the quota of disks is spent}
