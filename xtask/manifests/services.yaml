# A Service of each type, with every field that the type allows.
apiVersion: v1
kind: Service
metadata:
  name: internal
  annotations: {service.kubernetes.io/topology-mode: Auto, service.kubernetes.io/topology-aware-hints: Auto}
  finalizers: [example.com/hold]
spec:
  type: ClusterIP
  selector: {app: web}
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  externalIPs: [192.0.2.10]
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  trafficDistribution: PreferSameNode
  publishNotReadyAddresses: true
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 86400}}
  ports:
    - {name: http, port: 80, targetPort: http, protocol: TCP, appProtocol: kubernetes.io/h2c}
    - {name: dns, port: 65535, targetPort: 53, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec:
  clusterIP: None
  clusterIPs: [None]
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.com., internalTrafficPolicy: Cluster}
---
apiVersion: v1
kind: Service
metadata: {name: on-nodes}
spec:
  type: NodePort
  ports: [{name: http, port: 80, nodePort: 30080}, {name: https, port: 443}]
---
apiVersion: v1
kind: Service
metadata:
  name: balanced
  annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "192.0.2.0/24, 198.51.100.0/24"}
spec:
  type: LoadBalancer
  loadBalancerClass: example.com/internal
  loadBalancerIP: 192.0.2.20
  loadBalancerSourceRanges: [" 192.0.2.1/24"]
  allocateLoadBalancerNodePorts: false
  externalTrafficPolicy: Local
  healthCheckNodePort: 30090
  ports: [{port: 443}]
status: {loadBalancer: {ingress: [{ip: 192.0.2.20, ipMode: Proxy}, {hostname: lb.example.com}]}}
---
apiVersion: v1
kind: Service
metadata: {name: fixed}
spec:
  type: LoadBalancer
  clusterIP: 10.96.0.50
  clusterIPs: [10.96.0.50]
  ipFamilyPolicy: PreferDualStack
  ports: [{name: tcp, port: 53, nodePort: 30053}, {name: udp, port: 53, protocol: UDP, nodePort: 30053}]
---
apiVersion: v1
kind: Service
metadata: {name: by-hand}
spec: {clusterIP: None, ipFamilies: [IPv6]}
