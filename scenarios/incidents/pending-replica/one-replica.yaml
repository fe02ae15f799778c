# yaml-language-server: $schema=../../scenario.schema.json
scenario: With one replica a single worker is enough, and validation passes
cluster:
  apply: cluster.yaml
steps:
  - assert: {validate: fails, message: is pending}
  - scale: {kind: Deployment, namespace: kube-system, name: ebs-csi-controller, replicas: 1}
  - assert:
      - {validate: passes}
      - {kind: Node, group: nodes, count: 1}
