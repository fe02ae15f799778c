# Volumes in a zone that has no node.

by_affinity_where_no_group_can_grow:
  objects:
    <<: &workload
      Cluster/test: {clusterAutoscaler: {scanInterval: 1s}}
      PersistentVolumeClaim/data: {storageClassName: "", volumeName: disk}
      Deployment/web: {pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
    InstanceGroup/nodes: {minSize: 1, maxSize: 3, zones: [us-east-2a]}
    PersistentVolume/disk: &disk
      csi: {driver: disk.coracle.dev, volumeHandle: disk}
      nodeAffinity:
        required:
          nodeSelectorTerms:
            - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-east-2c]}]
  ask: [deploy/web, pvc/data, pv/disk, ""]
  finds: VolumeUnreachable PersistentVolume/disk
  says: [zone us-east-2c, no node is, no group can grow]
  fixes: [add 1 node to group nodes in zone us-east-2c]
  cured: ready deploy/web

# New nodes go to the emptiest zone, so the first of them is no help.
by_label_with_a_fixed_group:
  objects:
    <<: *workload
    InstanceGroup/nodes: {minSize: 1, autoscale: false, zones: [us-east-2a, us-east-2b]}
    PersistentVolume/disk:
      metadata: {labels: {topology.kubernetes.io/zone: us-east-2c}}
      csi: {driver: disk.coracle.dev, volumeHandle: disk}
  ask: [deploy/web]
  finds: VolumeUnreachable PersistentVolume/disk
  says: [zone us-east-2c]
  fixes: [Add 2 nodes to group nodes]
  cured: ready deploy/web

the_group_there_is_held_at_zero:
  objects:
    <<: *workload
    InstanceGroup/a: {minSize: 1, zones: [us-east-2a]}
    InstanceGroup/c: {minSize: 0, maxSize: 0, zones: [us-east-2c]}
    PersistentVolume/disk: *disk
  ask: [deploy/web]
  finds: VolumeUnreachable PersistentVolume/disk
  says: [group c, fixed at 0 nodes]
  fixes: [add 1 node to group c, group a in zone us-east-2c]
  cured: ready deploy/web

an_unbound_claims_only_volume_is_there:
  objects:
    <<: *workload
    InstanceGroup/nodes: {minSize: 1, maxSize: 3, zones: [us-east-2a]}
    StorageClass/static: {provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
    PersistentVolumeClaim/data: {storageClassName: static}
    PersistentVolume/disk: {<<: *disk, storageClassName: static}
  ask: [deploy/web, pvc/data]
  finds: VolumeUnreachable PersistentVolume/disk
  says: [zone us-east-2c]
  fixes: [in zone us-east-2c]
  cured: ready deploy/web

the_class_allows_only_that_zone:
  objects:
    <<: *workload
    InstanceGroup/nodes: {minSize: 1, maxSize: 3, zones: [us-east-2a]}
    StorageClass/east:
      provisioner: disk.coracle.dev
      volumeBindingMode: WaitForFirstConsumer
      allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-2c]}]}]
    PersistentVolumeClaim/data: {storageClassName: east}
  ask: [deploy/web]
  finds: TopologyNotAllowed StorageClass/east
  says: [us-east-2c]
  fixes: [in zone us-east-2c]
  cured: ready deploy/web
