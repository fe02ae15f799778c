# yaml-language-server: $schema=../../scenario.schema.json
scenario: A driver whose pods run but which does not register is named with its node
description: The test only times out as it waits for the registration.
cluster:
  apply: driver.yaml
steps:
  - driverFault: {driver: hostpath.csi.k8s.io, withheldFrom: "*"}
  - assert:
      - {kind: Pod, selector: app=csi, ready: true, count: 4}
      - {kind: CSINode, match: {spec: {drivers: [{name: hostpath.csi.k8s.io}]}}, count: 0}
  - apply: user.yaml
  - sleep: 1m
  - pick: {kind: Pod, name: user, field: spec.nodeName}
    as: node
  - assert:
      - {event: FailedAttachVolume, about: pod/user, message: CSINode $node does not contain driver hostpath.csi.k8s.io}
      - {why: pod/user, reason: DriverNotRegistered, cause: csidriver/hostpath.csi.k8s.io, message: $node}

  - description: It registers five minutes after it was installed, and the next attempt to attach succeeds
    driverFault: {driver: hostpath.csi.k8s.io, registrationDelay: 5m}
  - assert: {kind: Pod, name: user, ready: false}
    for: 3m
  - assert: {kind: Pod, name: user, ready: true}
    timeout: 3m10s
