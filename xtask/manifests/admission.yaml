# Admission's own configuration. No rule here names a resource that exists, so no webhook is ever called.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: inject}
webhooks:
  - name: inject.hooks.example.com
    admissionReviewVersions: [v1, v1beta1]
    clientConfig: {url: "https://127.0.0.1:9443/inject", caBundle: Y2E=}
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    matchPolicy: Exact
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 30
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [absent.example.com], apiVersions: ["*"], resources: [gadgets, gadgets/*], scope: Namespaced}
    namespaceSelector:
      matchExpressions: [{key: inject, operator: NotIn, values: ["no"]}]
    objectSelector:
      matchLabels: {app: web}
    matchConditions:
      - {name: example.com/not-nodes, expression: "!('system:nodes' in request.userInfo.groups)"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: verify}
webhooks:
  - name: first.hooks.example.com
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: parity, name: absent, path: /verify/all, port: 65535}
    sideEffects: None
    rules:
      - {operations: ["*"], apiGroups: [absent.example.com], apiVersions: [v1, v2], resources: ["*", "*/status"]}
  - name: second.hooks.example.com
    admissionReviewVersions: [v2, v1beta1]
    clientConfig: {url: "https://127.0.0.1:9443"}
    sideEffects: None
    timeoutSeconds: 1
    rules:
      - {operations: [DELETE, CONNECT], apiGroups: [absent.example.com], apiVersions: [v1], resources: ["*/*"], scope: Cluster}
    matchConditions:
      - {name: allowed, expression: "!authorizer.requestResource.check('bypass').allowed()"}
      - {name: other, expression: "oldObject.metadata.name != 'kept'"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    matchPolicy: Exact
    namespaceSelector:
      matchLabels: {tier: test}
    objectSelector:
      matchExpressions: [{key: exempt, operator: DoesNotExist}]
    resourceRules:
      - {operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a, other], scope: "*"}
    excludeResourceRules:
      - {operations: [UPDATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets/status]}
  matchConditions:
    - {name: enabled, expression: "params.data.enabled == 'true'"}
  variables:
    - {name: limit, expression: "int(params.data.limit)"}
    - {name: excess, expression: "object.spec.replicas - variables.limit"}
  validations:
    - expression: "variables.excess <= 0"
      message: too many replicas
      messageExpression: "'at most ' + string(variables.limit)"
      reason: Forbidden
    - expression: "namespaceObject.metadata.name == request.namespace"
  auditAnnotations:
    - {key: replicas, valueExpression: "string(object.spec.replicas)"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: plain}
spec:
  paramKind: {apiVersion: absent.example.com/v1, kind: Limit}
  matchConstraints:
    resourceRules:
      - {operations: ["*"], apiGroups: [absent.example.com], apiVersions: ["*"], resources: ["*"]}
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: by-name}
spec:
  policyName: replicas
  validationActions: [Deny, Audit]
  paramRef: {name: limits, namespace: parity, parameterNotFoundAction: Deny}
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels: {tier: test}
    resourceRules:
      - {operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], resourceNames: [a]}
    excludeResourceRules:
      - {operations: [DELETE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [gadgets], scope: Cluster}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: by-selector}
spec:
  policyName: plain
  validationActions: [Warn]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchLabels: {limits: "yes"}
      matchExpressions: [{key: tier, operator: In, values: [test]}]
