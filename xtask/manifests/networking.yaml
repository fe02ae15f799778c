# The networking kinds besides Service, each with every field that it has.
apiVersion: v1
kind: Endpoints
metadata: {name: wide, finalizers: [example.com/hold]}
subsets:
  - addresses:
      - {ip: 10.1.0.9, hostname: web-1, nodeName: wide, targetRef: {kind: Pod, name: web-1}}
      - {ip: "2001:db8::1"}
    notReadyAddresses: [{ip: 10.1.0.3}]
    ports: [{name: https, port: 443, protocol: TCP, appProtocol: https}, {name: dns, port: 53}]
  - addresses: [{ip: 010.1.0.4}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: wide, labels: {kubernetes.io/service-name: web}, finalizers: [example.com/hold]}
addressType: IPv4
endpoints:
  - addresses: [10.1.0.1, 10.1.0.2]
    conditions: {ready: true, serving: true, terminating: false}
    hostname: web-1
    nodeName: wide
    zone: east-a
    targetRef: {kind: Pod, name: web-1}
    deprecatedTopology: {rack: a}
    hints: {forZones: [{name: east-a}], forNodes: [{name: wide}]}
ports: [{name: http, port: 65535, protocol: TCP, appProtocol: http}, {name: all}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: six}
addressType: IPv6
endpoints: [{addresses: ["2001:db8::1"]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: named}
addressType: FQDN
endpoints: [{addresses: [db.example.com]}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  controller: example.com/ingress
  parameters: {apiGroup: example.com, kind: Settings, name: wide, scope: Namespace, namespace: parity}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: wide, annotations: {kubernetes.io/ingress.class: wide}, finalizers: [example.com/hold]}
spec:
  ingressClassName: wide
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: assets}}
  tls: [{hosts: [shop.example.com, "*.example.com"], secretName: tls}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 65535}}}}
          - {path: /, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
    - host: "*.example.com"
      http: {paths: [{path: /a, pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.1, hostname: lb.example.com, ports: [{port: 80, protocol: TCP}]}]}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  podSelector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - {podSelector: {matchLabels: {app: proxy}}, namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}}
      ports: [{port: http}, {protocol: UDP, port: 8000, endPort: 8000}]
  egress:
    - to: [{ipBlock: {cidr: 10.0.0.1/8, except: [10.1.0.0/16]}}]
      ports: [{protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.7, finalizers: [example.com/hold]}
spec: {parentRef: {group: gateway.networking.k8s.io, resource: gateways, namespace: parity, name: wide}}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: wide, finalizers: [example.com/hold]}
spec: {cidrs: [172.30.0.0/24, "2001:db8:2::/112"]}
