# Every source of a volume, in a pod and in a persistent volume, and claims.
apiVersion: v1
kind: Pod
metadata: {name: mounts}
spec:
  automountServiceAccountToken: false
  containers:
    - name: main
      image: app:1
      securityContext: {privileged: true}
      volumeMounts:
        - {name: scratch, mountPath: /scratch, subPathExpr: $(POD), mountPropagation: Bidirectional}
        - {name: claim, mountPath: /data, readOnly: true, recursiveReadOnly: IfPossible}
        - {name: model, mountPath: /model}
      volumeDevices: [{name: block, devicePath: /dev/block}]
  volumes:
    - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
    - {name: claim, persistentVolumeClaim: {claimName: data, readOnly: true}}
    - {name: model, image: {reference: "model:1"}}
    - {name: git, gitRepo: {repository: example.com/site, directory: site}}
    - {name: csi, csi: {driver: csi.example.com, nodePublishSecretRef: {name: key}, volumeAttributes: {a: b}}}
    - name: block
      ephemeral:
        volumeClaimTemplate:
          metadata: {labels: {app: web}}
          spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: files}
spec:
  automountServiceAccountToken: false
  containers: [{name: main, image: app:1}]
  volumes:
    - {name: settings, configMap: {name: settings, defaultMode: 511, items: [{key: a, path: a, mode: 256}]}}
    - {name: keys, secret: {secretName: keys, optional: true, items: [{key: a, path: a}]}}
    - name: self
      downwardAPI:
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: memory, mode: 256, resourceFieldRef: {containerName: main, resource: limits.memory, divisor: 1Mi}}
    - name: all
      projected:
        defaultMode: 256
        sources:
          - serviceAccountToken: {path: token, audience: vault, expirationSeconds: 600}
          - configMap: {name: settings, items: [{key: a, path: other}]}
          - secret: {name: keys, items: [{key: a, path: key}]}
          - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
          - clusterTrustBundle: {name: roots, path: roots.pem}
---
apiVersion: v1
kind: Pod
metadata: {name: drivers}
spec:
  automountServiceAccountToken: false
  containers: [{name: main, image: app:1}]
  volumes:
    - name: host
      hostPath: {path: /var/log, type: Directory}
    - name: nfs
      nfs: {server: files, path: /export, readOnly: true}
    - name: gce
      gcePersistentDisk: {pdName: disk, partition: 1, fsType: ext4}
    - name: aws
      awsElasticBlockStore: {volumeID: vol-1, partition: 255}
    - name: iscsi
      iscsi: {targetPortal: "10.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1, chapAuthSession: true, secretRef: {name: chap}, initiatorName: eui.0123456789ABCDEF}
    - name: gluster
      glusterfs: {endpoints: gluster, path: data}
    - name: flocker
      flocker: {datasetName: data}
    - name: rbd
      rbd: {monitors: [mon], image: disk, pool: fast}
    - name: cinder
      cinder: {volumeID: disk, secretRef: {name: cloud}}
    - name: ceph
      cephfs: {monitors: [mon], path: /data}
    - name: quobyte
      quobyte: {registry: "registry:7861", volume: data, tenant: a}
    - name: fc
      fc: {targetWWNs: ["500a0982991b8dc5"], lun: 2}
    - name: flex
      flexVolume: {driver: example.com/lvm, options: {size: 1g}}
    - name: share
      azureFile: {secretName: azure, shareName: data}
    - name: azure
      azureDisk: {diskName: disk, diskURI: /subscriptions/a/disk, kind: Managed, cachingMode: None}
    - name: vsphere
      vsphereVolume: {volumePath: disk.vmdk}
    - name: photon
      photonPersistentDisk: {pdID: disk}
    - name: portworx
      portworxVolume: {volumeID: disk}
    - name: storageos
      storageos: {volumeName: data, volumeNamespace: shop, secretRef: {name: api}}
    - name: scaleio
      scaleIO: {gateway: gateway, system: sio, volumeName: data, secretRef: {name: sio}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: csi}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeMode: Block
  mountOptions: [noatime]
  claimRef: {namespace: shop, name: data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
  csi:
    driver: csi.example.com
    volumeHandle: disk-1
    controllerPublishSecretRef: {name: key, namespace: shop}
    controllerExpandSecretRef: {name: key, namespace: shop}
    nodeStageSecretRef: {name: key, namespace: shop}
    nodePublishSecretRef: {name: key, namespace: shop}
    nodeExpandSecretRef: {name: key, namespace: shop}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: host}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  hostPath: {path: /var/log, type: Directory}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  iscsi: {targetPortal: "10.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1, chapAuthSession: true, secretRef: {name: chap}, initiatorName: eui.0123456789ABCDEF}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: gluster}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  glusterfs: {endpoints: gluster, path: data, endpointsNamespace: shop}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: cinder}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  cinder: {volumeID: disk, secretRef: {name: cloud, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: ceph}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  cephfs: {monitors: [mon], path: /data}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: share}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  azureFile: {secretName: azure, shareName: data, secretNamespace: shop}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: azure}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  azureDisk: {diskName: disk, diskURI: /subscriptions/a/disk, kind: Managed, cachingMode: None}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: storageos}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  storageos: {volumeName: data, volumeNamespace: shop, secretRef: {name: api, namespace: shop}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: scaleio}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  scaleIO: {gateway: gateway, system: sio, volumeName: data, secretRef: {name: sio}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: rbd}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  rbd: {monitors: [mon], image: disk, pool: fast}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: restored}
spec:
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 1Gi}, limits: {storage: 2Gi}}
  selector: {matchLabels: {tier: gold}}
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeMode: Block
  volumeName: csi
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: nightly}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cloned, annotations: {volume.beta.kubernetes.io/storage-class: slow}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: restored}
