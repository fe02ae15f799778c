# yaml-language-server: $schema=../scenario.schema.json
scenario: A candidate for removal loses its taint to an annotation or a setting
cluster:
  apply: {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: workers}, spec: {minSize: 0, maxSize: 2, replicas: 2}}
steps:
  - assert: {kind: Node, match: {spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler}]}}, count: 2}
  - patch: {kind: Node, limit: 1, with: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}}}
    as: protected
  - assert:
      - {kind: Node, name: $protected, match: {spec: {taints: null}}}
      - {kind: Node, match: {spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler}]}}, count: 1}

  - apply: {apiVersion: coracle.dev/v1alpha1, kind: Cluster, metadata: {name: settings}, spec: {clusterAutoscaler: {enabled: false}}}
  - assert:
      - {kind: Node, match: {spec: {taints: null}}, count: 2}
      - {kind: Instance, match: {status: {scaleDown: null}}}
    timeout: 1m
    for: 15m
---
scenario: A pod that is tied to a zone brings one node there
cluster:
  apply:
    - {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: workers}, spec: {minSize: 0, maxSize: 5, zones: [a, b, c]}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: db}
      spec:
        nodeSelector: {topology.kubernetes.io/zone: c}
        containers: [{name: main, image: db, resources: {requests: {cpu: 1}}}]
steps:
  - assert: [{kind: Pod, name: db, ready: true}, {kind: Node, count: 1}]
    timeout: 1m
    for: 1m
