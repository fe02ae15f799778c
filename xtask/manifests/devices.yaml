# The kinds of dynamic resource allocation, with every field, those behind disabled gates included.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com, finalizers: [example.com/hold]}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {sharing: true}}}]
  extendedResourceName: example.com/gpu
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          allocationMode: ExactCount
          count: 2
          adminAccess: false
          tolerations: [{key: hot, effect: NoSchedule}]
          capacity: {requests: {memory: 1Gi}}
      - name: nic
        firstAvailable:
          - {name: fast, deviceClassName: nic.example.com, allocationMode: All}
          - {name: slow, deviceClassName: nic.example.com, tolerations: [{operator: Exists}]}
    constraints: [{requests: [gpu, nic/fast], matchAttribute: example.com/numa, distinctAttribute: example.com/slot}]
    config: [{requests: [nic], opaque: {driver: nic.example.com, parameters: {mtu: 9000}}}]
status:
  allocation:
    allocationTimestamp: "2026-01-01T00:00:00Z"
    devices:
      results:
        - request: gpu
          driver: gpu.example.com
          pool: wide
          device: gpu-0
          adminAccess: false
          tolerations: [{key: hot}]
          bindingConditions: [Attached]
          bindingFailureConditions: [Failed]
          consumedCapacity: {memory: 1Gi}
      config: [{source: FromClass, requests: [gpu], opaque: {driver: gpu.example.com, parameters: {a: b}}}]
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [wide]}]}]}
  reservedFor: [{apiGroup: "", resource: pods, name: web, uid: one}]
  devices:
    - driver: gpu.example.com
      pool: wide
      device: gpu-0
      conditions: [{type: Ready, status: "True", reason: Up, lastTransitionTime: "2026-01-01T00:00:00Z"}]
      data: {a: b}
      networkData: {interfaceName: net1, ips: [10.9.0.2/24], hardwareAddress: "02:00:00:00:00:01"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  metadata: {labels: {app: web}, annotations: {note: text}}
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            adminAccess: false
            tolerations: [{key: hot}]
            capacity: {requests: {memory: 1Gi}}
      constraints: [{distinctAttribute: example.com/slot}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  driver: gpu.example.com
  nodeName: wide
  pool: {name: rack/wide, generation: 1, resourceSliceCount: 1}
  sharedCounters: [{name: memory, counters: {bytes: {value: 8Gi}}}]
  devices:
    - name: gpu-0
      attributes: {model: {string: a100}, example.com/numa: {int: 0}, shared: {bool: true}, driver: {version: 1.2.3}}
      capacity: {memory: {value: 8Gi, requestPolicy: {default: 1Gi}}}
      consumesCounters: [{counterSet: memory, counters: {bytes: {value: 8Gi}}}]
      taints: [{key: hot, effect: NoSchedule}]
      allNodes: true
      bindsToNode: true
      bindingConditions: [Attached]
      bindingFailureConditions: [Failed]
      allowMultipleAllocations: true
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: selected}
spec:
  driver: nic.example.com
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: In, values: [a]}]}]}
  pool: {name: rack, resourceSliceCount: 1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: everywhere}
spec: {driver: nic.example.com, allNodes: true, pool: {name: cluster, resourceSliceCount: 1}}
