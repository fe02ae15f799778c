# yaml-language-server: $schema=../../scenario.schema.json
scenario: A driver registers, and its claim is provisioned, attached and mounted
cluster:
  apply: driver.yaml
steps:
  - assert:
      - {kind: Pod, selector: app=csi, ready: true, count: 4}
      - {kind: CSINode, match: {spec: {drivers: [{name: hostpath.csi.k8s.io}]}}, count: 3}
  - apply: user.yaml
  - assert:
      - {event: ProvisioningSucceeded, about: pvc/data}
      - {kind: VolumeAttachment, match: {spec: {attacher: hostpath.csi.k8s.io}, status: {attached: true}}}
      - {kind: Pod, name: user, ready: true}
