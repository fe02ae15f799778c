# What `kubectl get nodes,deployments,pods,pdb -A -o yaml` printed, cut down to what matters here.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: ip-10-1-0-11
      labels: {eks.amazonaws.com/nodegroup: general, node.kubernetes.io/instance-type: m5.large}
    status:
      allocatable: {cpu: 1930m, memory: 7220184Ki, pods: "29"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: ip-10-1-0-12
      labels: {eks.amazonaws.com/nodegroup: general, node.kubernetes.io/instance-type: m5.large}
    status:
      allocatable: {cpu: 1930m, memory: 7220184Ki, pods: "29"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cart, namespace: shop}
    spec:
      replicas: 2
      selector: {matchLabels: {app: cart}}
      template:
        metadata: {labels: {app: cart}}
        spec:
          containers: [{name: cart, image: "cart:4.2", resources: {requests: {cpu: 1200m}}}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cart-6f7b-kq2xw
      namespace: shop
      labels: {app: cart, pod-template-hash: 6f7b}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-6f7b, controller: true}]
    spec:
      nodeName: ip-10-1-0-11
      containers: [{name: cart, image: "cart:4.2", resources: {requests: {cpu: 1200m}}}]
    status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cart-6f7b-z9d4m
      namespace: shop
      labels: {app: cart, pod-template-hash: 6f7b}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-6f7b, controller: true}]
    spec:
      nodeName: ip-10-1-0-12
      containers: [{name: cart, image: "cart:4.2", resources: {requests: {cpu: 1200m}}}]
    status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: cart, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: cart}}}
