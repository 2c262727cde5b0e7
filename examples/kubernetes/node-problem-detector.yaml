# Turns an open fault into the node condition GPUFault. It reads the Prometheus file that cronjob.yaml keeps.
# In node-problem-detector's DaemonSet, which must then run in this namespace:
#   mount this ConfigMap at /gpu-check with defaultMode 0555, and the claim gpu-check read-only at /evidence;
#   set NODE_NAME from spec.nodeName; and add --config.custom-plugin-monitor=/gpu-check/monitor.json
apiVersion: v1
kind: ConfigMap
metadata: {name: gpu-fault, namespace: gpu-check}
data:
  monitor.json: |
    {
      "plugin": "custom",
      "source": "doit-cuda",
      "pluginConfig": {"invoke_interval": "60s", "enable_message_change_based_condition_update": true},
      "conditions": [{"type": "GPUFault", "reason": "NoOpenFault", "message": "no open fault"}],
      "rules": [{"type": "permanent", "condition": "GPUFault", "reason": "OpenFault", "path": "/gpu-check/fault.sh"}]
    }
  fault.sh: |
    #!/bin/sh
    # Exits 1 for a problem, 0 for none and 2 for unknown. The detector keeps 80 bytes of the output.
    own=$(grep -F "host=\"$NODE_NAME\"" /evidence/gpu.prom) || { echo "this node has not been checked"; exit 2; }
    kinds=$(printf '%s\n' "$own" | sed -n 's/^doit_cuda_fault{.*kind="\([^"]*\)".*/\1/p' | sort -u | paste -s -d ,)
    echo "${kinds:-no open fault}"
    [ -z "$kinds" ]
