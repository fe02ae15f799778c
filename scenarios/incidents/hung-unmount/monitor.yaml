# A hung task is an event. A hung unmount is also a permanent problem, which sets KernelDeadlock.
apiVersion: v1
kind: ConfigMap
metadata: {name: node-problem-detector-config, namespace: kube-system}
data:
  kernel-monitor.json: |
    {
      "plugin": "journald", "pluginConfig": {"source": "kernel"}, "lookback": "5m", "source": "kernel-monitor",
      "conditions": [{"type": "KernelDeadlock", "reason": "KernelHasNoDeadlock", "message": "well"}],
      "rules": [
        {"type": "temporary", "reason": "TaskHung", "pattern": "task \\S+ blocked .*"},
        {"type": "permanent", "condition": "KernelDeadlock", "reason": "AUFSUmountHung", "pattern": "task umount\\.aufs:.*"}
      ]
    }
