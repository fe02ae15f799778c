# Pods that keep the autoscaler from removing a node. The group may shrink to the one node that `base` fills.

a_sidecars_empty_dir:
  objects:
    <<: &fleet
      Cluster/test: {clusterAutoscaler: {scanInterval: 1s, scaleDownUnneededTime: 1s, scaleDownDelayAfterAdd: 0s}}
      InstanceGroup/nodes: {minSize: 2, maxSize: 2}
      Deployment/base: {replicas: 0, container: {resources: {requests: {cpu: 1200m}}}}
    Deployment/web:
      pod:
        containers:
          - {name: main, image: nginx}
          - {name: proxy, image: envoy, volumeMounts: [{name: cache, mountPath: /cache}]}
        volumes: [{name: cache, emptyDir: {}}, {name: sockets, emptyDir: {medium: Memory}}]
  setup: &shrink |
    kubectl wait --for condition=Ready pods -A -l app=web; NODE=$(kubectl get pods -A -l app=web -o 'jsonpath={..nodeName}')
    kubectl cordon $NODE; kubectl scale deploy/base --replicas 1; ready deploy/base; kubectl uncordon $NODE
    kubectl patch ig/nodes --type merge -p '{"spec": {"minSize": 1}}'
  ask: [node/$NODE, deploy/web, pod/$(pod_of web), ""]
  finds: LocalStorage Deployment/web
  says: [disk-backed emptyDir cache of container proxy]
  fixes: [in the template, until the pod is replaced]
  cured: nodes 1

a_bare_pod_with_a_host_path:
  objects:
    <<: *fleet
    Pod/web: {pod: {volumes: [{name: logs, hostPath: {path: /var/log}}]}}
  setup: *shrink
  ask: [node/$NODE, pod/web]
  finds: NotReplicated Pod/web
  says: [has no controller]
  fixes: [safe to evict]
  cured: nodes 1

# Each is named, and the node goes once both are mended.
an_annotation_and_a_budget_at_once:
  objects:
    <<: *fleet
    StatefulSet/web: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
    PodDisruptionBudget/web: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}
  setup: *shrink
  ask: [node/$NODE, sts/web, ""]
  finds: NotSafeToEvict StatefulSet/web
  also: [BudgetAllowsNoDisruption PodDisruptionBudget/web]
  says: [little used]
  fixes: [in the template, until the pod is replaced]
  cured: nodes 1

# Incident 2.
a_kube_system_pod_with_no_budget:
  objects:
    <<: *fleet
    ReplicaSet/web: {metadata: {namespace: kube-system}}
  setup: *shrink
  ask: [node/$NODE]
  finds: SystemPod ReplicaSet/web
  says: [has no disruption budget]
  fixes: [safe to evict]
  cured: nodes 1
