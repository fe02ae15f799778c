# Core kinds that hold no pods, each with every field that it has.
apiVersion: v1
kind: Namespace
metadata:
  name: wide
  labels: {team: shop}
spec: {finalizers: [example.com/cleanup]}
status: {phase: Active}
---
apiVersion: v1
kind: Node
metadata:
  name: wide
  labels: {node-role.kubernetes.io/worker: "", kubernetes.io/role: edge}
  annotations:
    scheduler.alpha.kubernetes.io/taints: '[{"key": "old", "effect": "NoSchedule"}]'
    scheduler.alpha.kubernetes.io/preferAvoidPods: '{"preferAvoidPods": [{"podSignature": {"podController": {"controller": true}}}]}'
  finalizers: [example.com/hold]
spec:
  podCIDR: 10.244.1.0/24
  podCIDRs: [10.244.1.0/24, "2001:db8:1::/64"]
  providerID: example://wide
  externalID: wide
  unschedulable: true
  taints:
    - {key: pool, value: batch, effect: NoSchedule}
    - {key: example.com/draining, effect: NoExecute, timeAdded: "2026-01-01T00:00:00Z"}
  configSource:
    configMap: {namespace: kube-system, name: kubelet, kubeletConfigKey: config}
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110, example.com/gpu: 1}
  allocatable: {cpu: 3500001u, pods: 110}
  phase: Running
  conditions:
    - {type: Ready, status: "True", reason: KubeletReady, message: fine, lastHeartbeatTime: "2026-01-01T00:00:00Z"}
  addresses: [{type: InternalIP, address: 10.0.0.4}, {type: ExternalIP, address: 192.0.2.4}]
  daemonEndpoints: {kubeletEndpoint: {Port: 10250}}
  nodeInfo: {kubeletVersion: v1.34.0, osImage: Linux, kernelVersion: "6.1", swap: {capacity: 1024}}
  images: [{names: [example.com/web], sizeBytes: 1}]
  volumesInUse: [disk]
  volumesAttached: [{name: disk, devicePath: /dev/sdb}]
  config: {error: none}
  runtimeHandlers: [{name: runc, features: {recursiveReadOnlyMounts: true, userNamespaces: true}}]
  features: {supplementalGroupsPolicy: true}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wide
  generateName: wide-
  namespace: parity
  generation: 3
  labels: {example.com/tier: web}
  annotations: {Example.com/Note: anything}
  finalizers: [example.com/hold, orphan]
  ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: web, uid: one, controller: true, blockOwnerDeletion: true}
    - {apiVersion: v1, kind: Secret, name: web, uid: two, controller: false}
immutable: true
data: {app.conf: text}
binaryData: {logo.png: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: opaque}
immutable: true
data: {token: AAEC, both: AAEC}
stringData: {both: text}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
type: kubernetes.io/tls
stringData: {tls.crt: text, tls.key: text}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
apiVersion: v1
kind: Secret
metadata: {name: basic}
type: kubernetes.io/basic-auth
stringData: {username: ann}
---
apiVersion: v1
kind: Secret
metadata: {name: ssh}
type: kubernetes.io/ssh-auth
stringData: {ssh-privatekey: text}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: wide, annotations: {kubernetes.io/enforce-mountable-secrets: "true"}, finalizers: [example.com/hold]}
secrets: [{name: token, namespace: elsewhere, kind: Secret}]
imagePullSecrets: [{name: registry}]
automountServiceAccountToken: false
---
apiVersion: v1
kind: Event
metadata: {name: classic, finalizers: [example.com/hold]}
involvedObject: {apiVersion: v1, kind: Pod, namespace: parity, name: web, fieldPath: "spec.containers{web}"}
reason: Pulled
message: " pulled "
type: Normal
source: {component: kubelet, host: wide}
count: 2
firstTimestamp: "2026-01-01T00:00:00Z"
lastTimestamp: "2026-01-01T00:01:00Z"
---
apiVersion: v1
kind: Event
metadata: {name: modern}
involvedObject: {kind: Pod, namespace: parity, name: web}
related: {kind: Node, name: wide}
eventTime: "2026-01-01T00:00:00.000000Z"
series: {count: 3, lastObservedTime: "2026-01-01T00:01:00.000000Z"}
action: Binding
reason: Scheduled
reportingComponent: example.com/scheduler
reportingInstance: scheduler-1
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  holderIdentity: one
  leaseDurationSeconds: 15
  acquireTime: "2026-01-01T00:00:00.000000Z"
  renewTime: "2026-01-01T00:00:05.000000Z"
  leaseTransitions: 1
  strategy: OldestEmulationVersion
  preferredHolder: two
---
apiVersion: v1
kind: LimitRange
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  limits:
    - type: Container
      min: {cpu: 1, memory: 1Mi}
      max: {cpu: 4, example.com/gpu: 2}
      default: {cpu: 2, example.com/gpu: 1}
      defaultRequest: {cpu: 2, example.com/gpu: 1}
      maxLimitRequestRatio: {cpu: 4}
    - {type: Pod, min: {cpu: 100u}, max: {cpu: 8, hugepages-2Mi: 4Mi}}
    - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
    - {type: example.com/widget, default: {pods: 1}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  hard: {pods: 10, cpu: 4, requests.memory: 1Gi, limits.cpu: 4, count/jobs.batch: 2, requests.example.com/gpu: 1}
  scopes: [NotBestEffort, Terminating]
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [high]}
      - {scopeName: CrossNamespacePodAffinity, operator: Exists}
status: {hard: {pods: 10}, used: {pods: 1}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: storage}
spec:
  hard: {persistentvolumeclaims: 2, requests.storage: 1Ti}
  scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: NotIn, values: [gold]}]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: wide, finalizers: [example.com/hold]}
value: 1000000000
globalDefault: false
description: The highest that a user may have
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: wide, finalizers: [example.com/hold]}
handler: runsc
overhead: {podFixed: {cpu: 100u, memory: 64, hugepages-2Mi: 2Mi}}
scheduling:
  nodeSelector: {sandbox: "true", beta.kubernetes.io/os: linux}
  tolerations: [{key: sandbox, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 5}]
