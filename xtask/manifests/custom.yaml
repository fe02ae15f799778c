# CustomResourceDefinitions that use every keyword, and objects of them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ovens.bakery.example}
spec:
  group: bakery.example
  scope: Namespaced
  names: {kind: Oven, listKind: OvenRow, plural: ovens, singular: oven, shortNames: [ov], categories: [kitchen]}
  conversion: {strategy: None}
  preserveUnknownFields: false
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.trays, statusReplicasPath: .status.trays, labelSelectorPath: .status.selector}
      additionalPrinterColumns:
        - {name: Heat, type: integer, format: int32, jsonPath: .spec.heat, description: Degrees}
        - {name: Bread, type: string, priority: 1, jsonPath: '.spec.loaves[?(@.weight>600)].name'}
      selectableFields: [{jsonPath: .spec.fuel}, {jsonPath: .spec.heat}]
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
            spec:
              type: object
              required: [heat]
              properties:
                heat: {type: integer, format: int32, minimum: 0, maximum: 200, exclusiveMinimum: true, multipleOf: 5}
                trays: {type: integer, default: 1}
                fuel: {type: string, enum: [gas, wood], default: gas}
                lit: {type: boolean, nullable: true}
                serial: {type: string, pattern: '^[a-z]+-\d+$', minLength: 3, maxLength: 9}
                built: {type: string, format: date-time}
                damper: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                tags: {type: array, minItems: 1, maxItems: 2, items: {type: string}, x-kubernetes-list-type: set}
                loaves:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, shape]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      shape: {type: string, default: round}
                      weight: {type: number, minimum: 0.5}
                notes:
                  type: object
                  maxProperties: 2
                  minProperties: 2
                  additionalProperties: {type: string, maxLength: 5}
                  x-kubernetes-map-type: atomic
                timer:
                  type: object
                  default: {minutes: 5}
                  properties: {minutes: {type: integer}, bell: {type: string}}
                  oneOf: [{required: [minutes]}, {required: [bell]}]
                address: {type: string, anyOf: [{format: ipv4}, {format: ipv6}], not: {enum: [other]}}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
                recipe: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              default: {trays: 0}
              properties: {trays: {type: integer}, selector: {type: string}}
---
apiVersion: bakery.example/v1
kind: Oven
metadata: {name: large, labels: {floor: ground}, finalizers: [bakery.example/cool]}
spec:
  heat: 200
  trays: 2
  fuel: wood
  lit: true
  serial: abc-12
  built: "2026-01-01T00:00:00Z"
  damper: 50
  tags: [stone, old]
  loaves: [{name: rye, shape: long, weight: 500}, {name: spelt, weight: 750}]
  notes: {door: stiff, light: dim}
  timer: {bell: loud}
  address: 192.0.2.1
  extra: {anything: [1, {deep: true}]}
  recipe: {apiVersion: v1, kind: ConfigMap, metadata: {name: rye, namespace: a, labels: {a: b}}, data: {salt: some}}
status: {trays: 3}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mills.bakery.example}
spec:
  group: bakery.example
  scope: Cluster
  names: {kind: Mill, plural: mills}
  versions:
    - name: v1alpha1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: use v1
      additionalPrinterColumns: [{name: Stones, type: string, jsonPath: .stones}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            stones: {type: array, items: {type: integer}}
            sails: {type: integer}
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          description: Grinds
          properties:
            stones: {type: array, items: {type: integer}, x-kubernetes-list-type: atomic}
            power: {type: string, default: wind, allOf: [{minLength: 1}, {pattern: "^[a-z]*$"}]}
---
apiVersion: bakery.example/v1alpha1
kind: Mill
metadata: {name: old}
stones: [1, 2]
sails: 4
---
apiVersion: bakery.example/v1
kind: Mill
metadata: {name: new}
stones: [1]
power: water
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: vans.bakery.example}
spec:
  group: bakery.example
  scope: Namespaced
  names: {kind: Van, plural: vans}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig: {service: {namespace: parity, name: converter, path: /convert, port: 8443}}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: bakery.example/v1
kind: Van
metadata: {name: white}
spec: {route: [north, south], load: {crates: 3}}
status: {parked: true}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: baked}
eventTime: "2026-01-01T00:00:00.000000Z"
reportingController: bakery.example/baker
reportingInstance: baker-1
action: Bake
reason: Baked
type: Normal
note: The bread is done
regarding: {apiVersion: bakery.example/v1, kind: Oven, namespace: parity, name: large}
related: {kind: Pod, name: baker}
series: {count: 2, lastObservedTime: "2026-01-01T00:01:00.000000Z"}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: ovens}
spec:
  scaleTargetRef: {apiVersion: bakery.example/v1, kind: Oven, name: large}
  minReplicas: 2
  maxReplicas: 2
  targetCPUUtilizationPercentage: 60
