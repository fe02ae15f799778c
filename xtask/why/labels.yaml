# Selectors that are wrong by a letter.

a_value_that_only_an_empty_group_has:
  objects:
    <<: &fleet
      Cluster/test: {clusterAutoscaler: {scanInterval: 1s}}
      InstanceGroup/nodes: {minSize: 1}
      InstanceGroup/batch: {minSize: 0, maxSize: 2, nodeLabels: {pool: batch}}
    Deployment/web: {pod: {nodeSelector: {pool: bathc}}}
  ask: [deploy/web, ""]
  finds: NoSuchLabel Deployment/web
  says: [no node and no group's template, pool=batch is probably meant]
  fixes: [Select pool=batch, Stop selecting]
  cured: ready deploy/web

# The right label alone would not do, so the fix has two steps.
a_key_in_an_affinity_with_a_taint_behind:
  objects:
    <<: *fleet
    InstanceGroup/batch: {minSize: 1, nodeLabels: {pool: batch}, taints: ["pool=batch:NoSchedule"]}
    StatefulSet/web:
      replicas: 2
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: poool, operator: In, values: [batch]}]}]
  ask: [sts/web]
  finds: NoSuchLabel StatefulSet/web
  says: [pool=batch is probably meant]
  fixes: ["tolerate the taint pool=batch:NoSchedule", Drop the required node affinity]
  cured: ready sts/web

a_daemon_set_that_runs_nowhere:
  objects:
    InstanceGroup/nodes: {minSize: 1, nodeLabels: {disk: ssd}}
    DaemonSet/web: {pod: {nodeSelector: {disk: sdd}}}
  ask: [ds/web]
  finds: NoEligibleNode DaemonSet/web
  says: [disk=sdd]
  fixes: [Select disk=ssd]
  cured: kubectl wait --for jsonpath={.status.numberReady}=1 ds/web

# No kubelet runs there, so the script says that the pod is ready. Before the pod comes, all is well.
on_upstream:
  upstream: true
  objects:
    Node/large:
      metadata: {labels: {pool: batch}}
      status: {allocatable: {cpu: "8", memory: 16Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}
  setup: |
    kubectl create -f objects.json; kubectl wait --for create serviceaccount/default --timeout 60s
    coracle why
    kubectl run web --image nginx --overrides '{"spec": {"nodeSelector": {"pool": "bacth"}}}'
  ask: [pod/web, ""]
  finds: NoSuchLabel Pod/web
  says: [pool=batch is probably meant]
  fixes: [Select pool=batch, Stop selecting]
  cured: |
    kubectl wait --for jsonpath={.spec.nodeName}=large pod/web
    kubectl patch pod/web --subresource status -p '{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}'
