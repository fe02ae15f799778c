# RBAC and flow control, each kind with every field that it has.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "wide:reader", finalizers: [example.com/hold]}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wide}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}, {apiGroups: [apps], resources: ["*"], verbs: [list]}]
aggregationRule:
  clusterRoleSelectors:
    - {matchLabels: {aggregate: "true"}, matchExpressions: [{key: tier, operator: In, values: [web]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: wide}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "wide:reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: ann}
  - {kind: Group, name: staff}
  - {apiGroup: "", kind: ServiceAccount, name: default, namespace: parity}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: wide}
roleRef: {kind: ClusterRole, name: wide}
subjects: [{kind: ServiceAccount, name: default, namespace: parity}, {kind: User, name: ann}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 100
    borrowingLimitPercent: 20
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 15, queueLengthLimit: 10}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: rejecting}
spec: {type: Limited, limited: {limitResponse: {type: Reject}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: wide, finalizers: [example.com/hold]}
spec:
  priorityLevelConfiguration: {name: wide}
  matchingPrecedence: 10000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: User, user: {name: ann}}
        - {kind: Group, group: {name: staff}}
        - {kind: ServiceAccount, serviceAccount: {namespace: shop, name: "*"}}
      resourceRules:
        - {verbs: [get], apiGroups: ["*"], resources: ["*"], namespaces: [shop]}
        - {verbs: ["*"], apiGroups: [""], resources: [nodes], clusterScope: true}
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz/*]}]
