# yaml-language-server: $schema=../scenario.schema.json
scenario: A group grows with its load up to maxSize, and shrinks again
cluster:
  apply:
    - web.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: workers}
      spec: {machineType: t3.medium, minSize: 1, maxSize: 3, bootTime: 90s}
timeout: 5m
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
  - invariant: {kind: Pod, selector: app=web, ready: true, count: {min: 2}}

  - scale: {kind: Deployment, name: web, replicas: 15}
  - assert:
      - {event: TriggeredScaleUp}
      - {kind: Node, group: workers, ready: true, count: 3}
  - assert: {why: deployment/web, fix: maxSize}

  - patch: {kind: InstanceGroup, name: workers, with: {spec: {maxSize: 6}}}
  - assert: {kind: Pod, selector: app=web, ready: true, count: 15}

  - scale: {kind: Deployment, name: web, replicas: 3}
  - assert: {kind: Node, count: 1}
    timeout: 1h
