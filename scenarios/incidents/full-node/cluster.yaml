# Three nodes, of which one has the local folder.
{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: storage}, spec: {minSize: 1}}
---
{apiVersion: coracle.dev/v1alpha1, kind: InstanceGroup, metadata: {name: others}, spec: {minSize: 2}}
