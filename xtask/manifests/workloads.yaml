# The kinds that run pods, and those that scale and protect them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {note: first}}
spec:
  replicas: 2
  minReadySeconds: 5
  progressDeadlineSeconds: 6
  revisionHistoryLimit: 3
  paused: true
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [front]}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: web, tier: front}, annotations: {note: first}}
    spec:
      restartPolicy: Always
      serviceAccount: web
      priorityClassName: high
      runtimeClassName: sandbox
      preemptionPolicy: Never
      overhead: {cpu: 100m}
      hostNetwork: true
      terminationGracePeriodSeconds: 5
      containers: [{name: web, image: web, ports: [{containerPort: 80, hostPort: 80}], resources: {limits: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: single}
spec:
  selector: {matchLabels: {app: single}}
  strategy: {type: Recreate}
  template: {metadata: {labels: {app: single}}, spec: {containers: [{name: main, image: app:1}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 2
  minReadySeconds: 5
  selector: {matchExpressions: [{key: app, operator: Exists}]}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: app:1}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  minReadySeconds: 5
  revisionHistoryLimit: 3
  selector: {matchLabels: {app: agent}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}
  template: {metadata: {labels: {app: agent}}, spec: {nodeSelector: {a: b}, containers: [{name: main, image: app:1}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  serviceName: db
  minReadySeconds: 5
  revisionHistoryLimit: 3
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1, maxUnavailable: 2}}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: "db:16", volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: settings, configMap: {name: db}}]
  volumeClaimTemplates:
    - metadata: {name: data, labels: {app: db}}
      spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: agent-1}
revision: 1
data: {spec: {replicas: 1}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy, labels: {age: old}}
spec:
  replicas: 2
  minReadySeconds: 5
  selector: {app: legacy}
  template: {metadata: {labels: {app: legacy}}, spec: {containers: [{name: main, image: app:1}]}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: spare}
template:
  metadata: {labels: {app: spare}}
  spec:
    activeDeadlineSeconds: 5
    containers: [{name: main, image: app:1}]
    topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {other: a}}, matchLabelKeys: [hash]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed, labels: {team: data}}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 8
  backoffLimitPerIndex: 1
  maxFailedIndexes: 4
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 60
  suspend: true
  managedBy: example.com/queue
  podReplacementPolicy: Failed
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 3}]}
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {containerName: main, operator: In, values: [1, 2]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    metadata: {labels: {app: indexed}}
    spec: {restartPolicy: Never, nodeSelector: {pool: batch}, containers: [{name: main, image: app:1}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  completions: 2
  parallelism: 2
  suspend: true
  selector: {matchLabels: {app: manual}}
  template:
    metadata: {labels: {app: manual}}
    spec: {restartPolicy: OnFailure, nodeSelector: {pool: batch}, containers: [{name: main, image: app:1}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "*/15 0-6 * jan-jun mon"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  suspend: true
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 2
  jobTemplate:
    metadata: {labels: {app: nightly}}
    spec:
      completionMode: Indexed
      completions: 2
      manualSelector: false
      podFailurePolicy: {rules: [{action: Count, onPodConditions: [{type: DisruptionTarget, status: "False"}]}]}
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: app:1}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchExpressions: [{key: app, operator: NotIn, values: [db]}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  minReplicas: 2
  maxReplicas: 2
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  behavior:
    scaleUp: {stabilizationWindowSeconds: 3600, selectPolicy: Min, policies: [{type: Pods, value: 2, periodSeconds: 1800}]}
    scaleDown: {selectPolicy: Disabled, tolerance: 50m}
  metrics:
    - type: Object
      object:
        describedObject: {apiVersion: v1, kind: Service, name: web}
        metric: {name: requests, selector: {matchLabels: {verb: get}}}
        target: {type: Value, value: 10k}
    - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
    - {type: ContainerResource, containerResource: {name: cpu, container: web, target: {type: Utilization, averageUtilization: 60}}}
    - {type: Pods, pods: {metric: {name: sessions}, target: {type: AverageValue, averageValue: "100"}}}
    - {type: External, external: {metric: {name: queue}, target: {type: Value, value: "30"}}}
