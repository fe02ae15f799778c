# Every field of a pod but its volumes, spread over several small pods.
apiVersion: v1
kind: Pod
metadata: {name: process}
spec:
  automountServiceAccountToken: false
  restartPolicy: Never
  terminationGracePeriodSeconds: 10
  activeDeadlineSeconds: 600
  enableServiceLinks: false
  imagePullSecrets: [{name: registry}]
  readinessGates: [{conditionType: example.com/routed}]
  initContainers:
    - {name: setup, image: setup, command: [sh], resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}
    - name: proxy
      image: "example.com:5000/proxy:latest"
      restartPolicy: Always
      startupProbe: {grpc: {port: 9000, service: health}, failureThreshold: 30, terminationGracePeriodSeconds: 5}
  containers:
    - name: main
      image: app:1
      imagePullPolicy: Never
      workingDir: /srv
      stdin: true
      tty: true
      terminationMessagePath: /tmp/end
      terminationMessagePolicy: FallbackToLogsOnError
      livenessProbe: {exec: {command: [check]}, initialDelaySeconds: 1, timeoutSeconds: 2, successThreshold: 1}
      readinessProbe: {tcpSocket: {port: web, host: localhost}, successThreshold: 2}
      lifecycle:
        postStart: {httpGet: {port: 80, path: /warm, scheme: HTTPS, httpHeaders: [{name: X-Why, value: warm}]}}
        preStop: {sleep: {seconds: 10}}
        stopSignal: SIGTERM
---
apiVersion: v1
kind: Pod
metadata: {name: environment}
spec:
  serviceAccountName: default
  containers:
    - name: main
      image: app:1
      env:
        - {name: PLAIN, value: text}
        - {name: LABEL, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['app']"}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {containerName: main, resource: limits.cpu, divisor: 1m}}}
        - {name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode, optional: true}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: api}}}
      envFrom:
        - {prefix: APP_, configMapRef: {name: settings}}
        - {secretRef: {name: keys, optional: false}}
---
apiVersion: v1
kind: Pod
metadata: {name: resources, annotations: {controller.kubernetes.io/pod-deletion-cost: "5"}}
spec:
  automountServiceAccountToken: false
  resources: {limits: {cpu: "4", memory: 2Gi}, requests: {cpu: "2"}}
  resourceClaims: [{name: gpu, resourceClaimName: shared}, {name: nic, resourceClaimTemplateName: fast}]
  initContainers: [{name: setup, image: setup:1, resources: {requests: {cpu: 1500m}}}]
  containers:
    - name: main
      image: app:1
      resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
      resources:
        limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 1G, hugepages-2Mi: 4Mi, example.com/dongle: 2}
        requests: {cpu: 100u, memory: "1073741824", example.com/dongle: 2}
        claims: [{name: gpu}, {name: nic, request: first}]
---
apiVersion: v1
kind: Pod
metadata: {name: network}
spec:
  automountServiceAccountToken: false
  nodeName: node-1
  hostNetwork: true
  hostname: web
  subdomain: shop
  hostnameOverride: elsewhere
  setHostnameAsFQDN: true
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.10], searches: [_tcp.example.com.], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.0.0.1, hostnames: [db.example.com]}]
  initContainers: [{name: setup, image: setup:1, ports: [{containerPort: 81}]}]
  containers:
    - name: main
      image: app:1
      ports: [{name: dns, containerPort: 53, hostPort: 53, hostIP: 127.0.0.1, protocol: UDP}, {containerPort: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: placement, labels: {app: web, hash: abc, tenant: a}}
spec:
  automountServiceAccountToken: false
  schedulerName: custom
  preemptionPolicy: PreemptLowerPriority
  schedulingGates: [{name: example.com/quota}]
  nodeSelector: {disk: ssd}
  tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      nodeAffinityPolicy: Honor
      nodeTaintsPolicy: Ignore
      labelSelector: {matchLabels: {app: web}}
      matchLabelKeys: [hash]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchExpressions: [{key: zone, operator: In, values: [a]}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: zone
          namespaces: [shop]
          namespaceSelector: {matchLabels: {team: a}}
          labelSelector: {matchExpressions: [{key: app, operator: Exists}]}
          matchLabelKeys: [hash]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, podAffinityTerm: {topologyKey: host, labelSelector: {}, mismatchLabelKeys: [tenant]}}
  containers: [{name: main, image: app:1}]
---
apiVersion: v1
kind: Pod
metadata:
  name: linux
  annotations:
    seccomp.security.alpha.kubernetes.io/pod: runtime/default
    container.apparmor.security.beta.kubernetes.io/main: localhost/strict
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  hostUsers: false
  hostPID: false
  hostIPC: false
  shareProcessNamespace: true
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    runAsNonRoot: true
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxOptions: {level: "s0:c1"}
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: RuntimeDefault}
    appArmorProfile: {type: RuntimeDefault}
    sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]
  containers:
    - name: main
      image: app:1
      securityContext:
        privileged: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        procMount: Unmasked
        runAsUser: 0
        capabilities: {add: [NET_ADMIN], drop: [ALL]}
        seccompProfile: {type: Localhost, localhostProfile: profiles/audit.json}
        appArmorProfile: {type: Localhost, localhostProfile: strict}
---
apiVersion: v1
kind: Pod
metadata: {name: windows}
spec:
  automountServiceAccountToken: false
  os: {name: windows}
  hostNetwork: true
  securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}}
  containers:
    - name: main
      image: app:1
      securityContext: {windowsOptions: {hostProcess: true, gmsaCredentialSpecName: web, gmsaCredentialSpec: "{}"}}
