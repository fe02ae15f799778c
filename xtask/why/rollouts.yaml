# Updates that cannot go on.

anti_affinity_on_as_many_nodes_as_replicas:
  objects:
    Cluster/test: {clusterAutoscaler: {scanInterval: 1s}}
    Deployment/web:
      replicas: 3
      pod:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: &web {matchLabels: {app: web}}}
  setup: &update ready deploy/web; kubectl set image deploy/web main=nginx:1.29
  ask: [deploy/web, ""]
  finds: RolloutDeadlock Deployment/web
  says: [maxUnavailable is 25% of 3 replicas, rounds down to 0, anti-affinity]
  fixes: [Let one old pod go first, add 1 node to group nodes]
  cured: ready deploy/web

a_host_port:
  objects:
    InstanceGroup/nodes: &two {minSize: 2, autoscale: false}
    Deployment/web: {replicas: 2, container: &port {ports: [{containerPort: 80, hostPort: 8080}]}}
  setup: *update
  ask: [deploy/web]
  finds: RolloutDeadlock Deployment/web
  says: [host port 8080/TCP is taken]
  fixes: [Let one old pod go first, Add 1 node, Drop the host ports]
  cured: ready deploy/web

full_nodes:
  objects:
    InstanceGroup/nodes: *two
    Deployment/web: {replicas: 2, container: {resources: {requests: {cpu: 1200m}}}}
  setup: *update
  ask: [deploy/web]
  finds: RolloutDeadlock Deployment/web
  says: [less than 1200m of cpu is free]
  fixes: [Let one old pod go first, Add 1 node, Request only]
  cured: ready deploy/web

a_quota_with_no_room_for_the_surge:
  objects:
    ResourceQuota/team: {hard: {pods: "2"}}
    Deployment/web: {replicas: 2}
  setup: *update
  ask: [deploy/web, ""]
  finds: QuotaExceeded ResourceQuota/team
  says: [limits pods to 2, rounds down to 0]
  fixes: [Raise it, Let one old pod go first]
  # A change makes a ReplicaSet try again at once, however long it would have paused after its refusals.
  cured: kubectl annotate rs --all --overwrite tried=$$; kubectl rollout status --timeout 1s deploy/web

a_read_write_once_disk:
  objects:
    PersistentVolumeClaim/data: {}
    Deployment/web: {pod: &data {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
  setup: ready deploy/web; kubectl cordon $(node_of web); kubectl set image deploy/web main=nginx:1.29
  ask: [deploy/web, ""]
  finds: MultiAttach PersistentVolumeClaim/data
  says: [one node at a time]
  fixes: [Stop the old pod before the new one starts]
  cured: ready deploy/web

a_read_write_once_pod_disk:
  objects:
    PersistentVolumeClaim/data: {accessModes: [ReadWriteOncePod]}
    Deployment/web: {pod: *data}
  setup: *update
  ask: [deploy/web]
  finds: RolloutDeadlock Deployment/web
  says: [ReadWriteOncePod]
  fixes: [Let one old pod go first]
  cured: ready deploy/web

a_daemon_set_that_surges_onto_its_own_port:
  objects:
    DaemonSet/web: {container: *port, updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
  setup: ready ds/web; kubectl set image ds/web main=nginx:1.29
  ask: [ds/web, ""]
  finds: RolloutDeadlock DaemonSet/web
  says: [host port 8080/TCP is taken]
  fixes: [Let one old pod go first, Drop the host ports]
  cured: ready ds/web

# Mending the template is not enough: the controller waits for the broken pod.
a_stateful_set_stuck_on_a_bad_revision:
  objects:
    StatefulSet/web: {replicas: 2, pod: {nodeSelector: {disk: fast}}}
  setup: |
    kubectl wait --for create pod/web-0
    kubectl patch sts/web -p '{"spec": {"template": {"spec": {"nodeSelector": null}}}}'
  ask: [sts/web, pod/web-0, ""]
  finds: StuckOnOldRevision StatefulSet/web
  says: [web-0]
  advice: [Delete that pod]
  cured: ready sts/web
