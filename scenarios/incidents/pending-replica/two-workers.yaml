# yaml-language-server: $schema=../../scenario.schema.json
scenario: With two workers both replicas run, and validation passes
cluster:
  apply: cluster.yaml
steps:
  - assert: {validate: fails, message: is pending}
  - patch: {kind: InstanceGroup, name: nodes, with: {spec: {minSize: 2, maxSize: 2}}}
  - assert:
      - {validate: passes}
      - kind: Pod
        namespace: kube-system
        selector: app=ebs-csi-controller
        ready: true
        count: 2
        cel: objects[0].spec.nodeName != objects[1].spec.nodeName
