# yaml-language-server: $schema=../../scenario.schema.json
scenario: The autoscaler drains system pods within their budget, and removes the spare nodes
cluster:
  apply: {apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: workers}, spec: {minSize: 3, maxSize: 5}}
steps:
  - scale: {kind: InstanceGroup, name: workers, replicas: 5}
  - assert: {kind: Node, ready: true, count: 5}
  - apply: system-pods.yaml
  - description: Two pods run on each node
    assert:
      kind: Pod
      namespace: kube-system
      ready: true
      count: 10
      cel: objects.all(a, objects.filter(b, a.spec.nodeName == b.spec.nodeName).size() == 2)
  - invariant: {kind: Pod, namespace: kube-system, ready: true, count: {min: 9}}

  - description: The budget lets only one node be a candidate, and it waits for ten minutes
    sleep: 9m
  - assert:
      - {kind: Node, match: {spec: {taints: null}}, count: 4}
      - {kind: Node, cel: "object.spec.?taints.orValue([]).map(t, t.key) == ['DeletionCandidateOfClusterAutoscaler']", count: 1}
    timeout: 0s
  - assert: {kind: Pod, namespace: kube-system, ready: true, count: 9}
    timeout: 3m
  - assert:
      - {kind: Node, count: 4}
      - {kind: InstanceGroup, name: workers, match: {spec: {replicas: 4}}}

  - assert:
      - {kind: Node, count: 3}
      - {kind: Node, match: {spec: {taints: null}}}
      - {kind: Pod, namespace: kube-system, ready: true, count: 10}
      - kind: Instance
        count: 3
        match:
          status:
            scaleDown: {reason: NodeGroupMinSizeReached, message: group workers would fall below its minSize of 3}
    timeout: 20m
  - assert:
      - {event: ScaleDown, message: removed with drain, count: 2}
      - {metric: cluster_autoscaler_scaled_down_nodes_total, labels: {reason: underutilized}, value: 2}
