# yaml-language-server: $schema=../../scenario.schema.json
scenario: A tainted node counts as an empty host, so the second replica fits nowhere
description: Validation says only that a pod is pending, for as long as anyone waits.
cluster:
  apply: cluster.yaml
steps:
  - assert:
      - {kind: Pod, namespace: kube-system, selector: app=ebs-csi-controller, ready: true, count: 1}
      - {event: FailedScheduling, message: [untolerated taint, topology spread constraints]}
  - sleep: 15m
  - assert:
      - {validate: fails, message: [ebs-csi-controller, is pending]}
      - {why: deployment/ebs-csi-controller, namespace: kube-system, reason: TopologySpread, fix: minSize}

  - description: No autoscaler runs here, so a higher maxSize alone changes nothing
    patch: {kind: InstanceGroup, name: nodes, with: {spec: {maxSize: 2}}}
  - sleep: 5m
  - assert:
      - {kind: Node, group: nodes, count: 1}
      - {validate: fails, message: is pending}
