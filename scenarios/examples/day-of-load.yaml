# yaml-language-server: $schema=../scenario.schema.json
scenario: Replicas and nodes follow the load of a working day
description: >
  A simulated pod uses the CPU that its annotation says, and a new one is idle. So the load is the sum over the pods
  that are annotated, and the HorizontalPodAutoscaler wants a replica for each 250m of it.
cluster:
  apply:
    - web.yaml
    - apiVersion: coracle.dev/v1alpha1
      kind: InstanceGroup
      metadata: {name: workers}
      spec: {machineType: t3.medium, minSize: 1, maxSize: 4, bootTime: 90s}
    - apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: web}
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
        minReplicas: 3
        maxReplicas: 12
        metrics:
          - type: Resource
            resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}
timeout: 10m
steps:
  - assert: {kind: Pod, selector: app=web, ready: true, count: 3}
  - invariant: {kind: Pod, selector: app=web, ready: true, count: {min: 2}}
  - description: Before the day begins, one node is enough
    assert: {kind: Node, count: 1}
    for: 1h

  - description: The morning brings 1.5 CPUs of load
    patch: {kind: Pod, selector: app=web, with: {metadata: {annotations: {coracle.dev/cpu: 490m}}}}
  - assert:
      - {kind: Pod, selector: app=web, ready: true, count: 6}
      - {kind: Node, ready: true, count: 2}
  - description: A steady load changes nothing
    assert: [{kind: Pod, selector: app=web, count: 6}, {kind: Node, count: 2}]
    for: 2h

  - description: At noon it doubles
    patch: {kind: Pod, selector: app=web, with: {metadata: {annotations: {coracle.dev/cpu: 490m}}}}
  - assert:
      - {kind: Pod, selector: app=web, ready: true, count: 12}
      - {kind: Node, ready: true, count: {min: 3}}
  - sleep: 1h

  - description: The rush ends. Replicas go after five minutes, and their nodes ten minutes later
    patch: {kind: Pod, selector: app=web, with: {metadata: {annotations: {coracle.dev/cpu: 50m}}}}
  - assert: {kind: Pod, selector: app=web, count: 3}
  - assert: {kind: Node, count: 1}
    timeout: 1h
    for: 4h
  - error: {why: cluster}
