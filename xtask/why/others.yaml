# One case for each other kind of checked fix.

# Incident 1, on a version that has nodeTaintsPolicy.
a_tainted_node_counts_as_a_domain:
  objects:
    InstanceGroup/control: {role: ControlPlane, minSize: 1}
    InstanceGroup/nodes: {minSize: 1, autoscale: false}
    Deployment/web:
      replicas: 2
      pod:
        topologySpreadConstraints:
          - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
  ask: [deploy/web]
  finds: TopologySpread Deployment/web
  says: [still counts as an empty domain]
  fixes: [set minSize and maxSize to 2, Leave tainted nodes out, a preference, Run only 1 replica, Tolerate]
  cured: ready deploy/web

# Incident 3.
a_group_at_its_maximum:
  objects:
    Cluster/test: {clusterAutoscaler: {scanInterval: 1s}}
    InstanceGroup/nodes: {minSize: 1, maxSize: 2}
    Deployment/a: &large {replicas: 2, container: {resources: {requests: {memory: 2Gi}}}}
    Deployment/b: *large
    Deployment/c: *large
  setup: kubectl wait --for jsonpath={.status.readyReplicas}=2 ig/nodes
  ask: [""]
  finds: NoRoom InstanceGroup/nodes
  says: [maxSize of 2]
  fixes: [with a maxSize of 6]
  cured: kubectl wait --for condition=Available deployments --all

a_misspelt_class:
  objects:
    PersistentVolumeClaim/data: {storageClassName: standrad}
    Deployment/web: {pod: &data {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
  ask: [deploy/web, pvc/data]
  finds: NoSuchClass PersistentVolumeClaim/data
  says: [did you mean standard]
  fixes: [Use the class standard]
  cured: ready deploy/web

# The claims of the replicas to come would name the class too.
a_stateful_set_from_a_cluster_with_other_classes:
  objects:
    StatefulSet/web:
      replicas: 2
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {storageClassName: gp2, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  ask: [sts/web]
  finds: NoSuchClass PersistentVolumeClaim/data-web-0
  says: [names the class gp2]
  fixes: [Create the class gp2 as a copy of standard]
  cured: ready sts/web

a_volume_that_is_too_small:
  objects:
    PersistentVolume/disk: {hostPath: {path: /mnt/disk}}
    PersistentVolumeClaim/data: {storageClassName: "", volumeName: disk, resources: {requests: {storage: 2Gi}}}
  ask: [pvc/data]
  finds: VolumeMismatch PersistentVolumeClaim/data
  says: [has 1Gi of the 2Gi asked for]
  fixes: [Make the claim anew]
  cured: kubectl wait --for jsonpath={.status.phase}=Bound pvc/data

a_misspelt_claim:
  objects:
    PersistentVolumeClaim/date: {}
    ReplicaSet/web: {pod: *data}
  ask: [rs/web]
  finds: MissingReference PersistentVolumeClaim/data
  says: [did you mean date]
  fixes: [Use claim date]
  cured: kubectl wait --for jsonpath={.status.readyReplicas}=1 rs/web

a_deleted_claim_that_a_pod_uses:
  objects:
    PersistentVolumeClaim/data: {}
    Pod/web: {pod: *data}
  setup: kubectl wait --for condition=Ready pod/web; kubectl delete pvc/data --wait=false
  ask: [pvc/data, ""]
  finds: ClaimInUse PersistentVolumeClaim/data
  says: [pod web]
  fixes: [Delete what uses it]
  cured: kubectl wait --for delete pvc/data

a_service_that_selects_nothing:
  objects:
    Deployment/shop: {}
    Service/shop: {selector: {app: shpo}, ports: [{port: 80}]}
  ask: [svc/shop, ""]
  finds: SelectorMatchesNothing Service/shop
  says: [Pods have app=shop]
  fixes: [Select app=shop]
  cured: kubectl get endpointslices -l kubernetes.io/service-name=shop -o yaml | grep 'ready. true'

a_service_that_names_no_port_of_its_pods:
  objects:
    Deployment/shop: {container: {ports: [{name: http, containerPort: 8080}]}}
    Service/shop: {selector: {app: shop}, ports: [{port: 80, targetPort: htpp}]}
  ask: [svc/shop]
  finds: WrongTargetPort Service/shop
  says: [8080 http]
  fixes: [Send to port 8080]
  cured: kubectl get endpointslices -l kubernetes.io/service-name=shop -o yaml | grep 'port. 8080'

a_namespace_held_by_one_finalizer_on_many_objects:
  objects:
    Namespace/shop: {}
    ConfigMap/a: &held {metadata: {namespace: shop, finalizers: [example.com/backup]}}
    ConfigMap/b: *held
  setup: kubectl delete namespace shop --wait=false
  ask: [ns/shop]
  finds: Finalizer ConfigMap/a
  says: [example.com/backup, ConfigMap shop/b]
  advice: [lift the finalizer]
  cured: kubectl wait --for delete namespace/shop
