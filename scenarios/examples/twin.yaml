# yaml-language-server: $schema=../scenario.schema.json
scenario: A drain is rehearsed on a twin
cluster:
  from: twin-dump.yaml
steps:
  - description: Nothing moves by itself
    assert: {kind: Pod, namespace: shop, name: "cart-6f7b-kq2xw,cart-6f7b-z9d4m", ready: true, count: 2}
    for: 1h

  - description: The first pod has nowhere to go, so the budget keeps the second
    drain: {group: general}
    timeout: 5m
    refused: would violate the pod's disruption budget

  - description: Once the group may grow, both nodes can be emptied
    patch: {kind: ig, name: general, with: {spec: {maxSize: 4}}}
  - drain: [ip-10-1-0-11, ip-10-1-0-12]
    timeout: 10m
  - assert: {kind: Pod, namespace: shop, ready: true, count: 2}
    timeout: 5m
