# Disruption budgets that hold up a drain. src/interop/why.rs says what each field means.

one_replica_under_min_available_1:
  objects:
    Deployment/web: {replicas: 1}
    PodDisruptionBudget/web: {minAvailable: 1, selector: &web {matchLabels: {app: web}}}
  setup: &cordon ready deploy/web; NODE=$(node_of web); POD=$(pod_of web); kubectl cordon $NODE
  ask: [node/$NODE, pdb/web, pod/$POD, deploy/web, ""]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: ["minAvailable: 1", the 1 replica of Deployment default/web]
  fixes: [Run 2 replicas, Let 1 pod be unavailable]
  cured: drain $NODE

# The node is not cordoned yet, and 80% of 3 is 3. Five replicas are the fewest that leave one over.
a_percentage_that_rounds_up:
  objects:
    InstanceGroup/nodes: {minSize: 6}
    StatefulSet/web: {replicas: 3}
    PodDisruptionBudget/web: {minAvailable: 80%, selector: *web}
  setup: ready sts/web; NODE=$(node_of web)
  ask: [node/$NODE, sts/web, ""]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: [rounds up to all]
  fixes: [Run 5 replicas, Let 1 pod be unavailable]
  cured: drain $NODE

# No number of replicas helps.
max_unavailable_0:
  objects:
    Deployment/web: {replicas: 2}
    PodDisruptionBudget/web: {maxUnavailable: 0, selector: *web}
  setup: *cordon
  ask: [node/$NODE]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: ["maxUnavailable: 0"]
  fixes: [Let 1 pod be unavailable]
  cured: drain $NODE

neither_bound_is_stated:
  objects:
    Deployment/web: {replicas: 2}
    PodDisruptionBudget/web: {selector: *web}
  setup: *cordon
  ask: [node/$NODE]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: [neither minAvailable nor maxUnavailable]
  fixes: [Let 1 pod be unavailable]
  cured: drain $NODE

# A second replica could not attach the disk, so it is not offered.
one_replica_with_a_disk:
  objects:
    PersistentVolumeClaim/data: {}
    Deployment/web: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
    PodDisruptionBudget/web: {minAvailable: 1, selector: *web}
  setup: *cordon
  ask: [node/$NODE]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: ["minAvailable: 1"]
  fixes: [Let 1 pod be unavailable]
  cured: drain $NODE

two_budgets_cover_one_pod:
  objects:
    Deployment/web: {replicas: 3}
    PodDisruptionBudget/all: {maxUnavailable: 1, selector: {}}
    PodDisruptionBudget/web: {maxUnavailable: 1, selector: *web}
  setup: *cordon
  ask: [node/$NODE, pdb/all, pdb/web, deploy/web, ""]
  finds: BudgetsOverlap PodDisruptionBudget/all
  says: [all and web]
  fixes: [Delete budget web, Delete budget all]
  cured: drain $NODE

a_bare_pod_has_no_replicas_to_count:
  objects:
    Pod/web: {}
    PodDisruptionBudget/web: {maxUnavailable: 1, selector: *web}
  setup: kubectl wait --for condition=Ready pod/web; NODE=$(node_of web); kubectl cordon $NODE
  ask: [node/$NODE, pod/web]
  finds: BudgetCannotCount PodDisruptionBudget/web
  says: [needs a number of replicas]
  fixes: [Let 1 pod go]
  cured: drain $NODE

spent_by_a_pod_that_is_not_ready:
  objects:
    StatefulSet/web: {replicas: 2, container: {readinessProbe: {tcpSocket: {port: 80}}}}
    PodDisruptionBudget/web: {minAvailable: 1, selector: *web}
  setup: |
    ready sts/web; NODE=$(node_of web); kubectl cordon $NODE
    kubectl annotate pod/web-1 coracle.dev/never-ready=true
  ask: [node/$NODE, pdb/web, ""]
  finds: BudgetSpent PodDisruptionBudget/web
  also: [ReadinessProbe StatefulSet/web]
  says: [needs 1 ready pod and has 1, pod web-0]
  fixes: [Let 2 pods be unavailable]
  cured: drain $NODE
  leaves: [ReadinessProbe]

# The first eviction is granted, and then its successor never becomes ready.
the_successor_fits_nowhere:
  objects:
    InstanceGroup/nodes: {minSize: 1}
    Deployment/web: {replicas: 2}
    PodDisruptionBudget/web: {maxUnavailable: 1, selector: *web}
  setup: ready deploy/web; NODE=$(node_of web)
  ask: [node/$NODE]
  finds: NoRoomForSuccessor PodDisruptionBudget/web
  says: [fits on no other node]
  fixes: [add 1 node to group nodes, Let 2 pods be unavailable]
  cured: drain $NODE
  leaves: [Cordoned]

# Without its new bounds, the autoscaler would take the second replica away again.
one_replica_with_a_pod_autoscaler:
  objects:
    Deployment/web: {replicas: 1}
    PodDisruptionBudget/web: {minAvailable: 1, selector: *web}
  setup: kubectl autoscale deploy/web --min 1 --max 1; ready deploy/web; NODE=$(node_of web); kubectl cordon $NODE
  ask: [node/$NODE]
  finds: BudgetAllowsNoDisruption PodDisruptionBudget/web
  says: ["minAvailable: 1"]
  fixes: [Run 2 replicas, Let 1 pod be unavailable]
  cured: drain $NODE
