# Turns an open fault into the node condition GPUFault. It reads the Prometheus file that cronjob.yaml keeps.
# This detector runs only that one plugin, so it needs no privileges, and can run beside another.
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
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-fault, namespace: gpu-check}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpu-fault}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-problem-detector"}  # built in
subjects:
  - {kind: ServiceAccount, name: gpu-fault, namespace: gpu-check}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpu-fault, namespace: gpu-check}
spec:
  selector: {matchLabels: {app: gpu-fault}}
  template:
    metadata: {labels: {app: gpu-fault}}
    spec:
      serviceAccountName: gpu-fault
      nodeSelector: {nvidia.com/gpu.present: "true"}  # the GPU operator's label; use that of your GPU nodes
      tolerations:
        - {operator: Exists}
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: plugin, configMap: {name: gpu-fault, defaultMode: 0555}}
        - {name: evidence, persistentVolumeClaim: {claimName: gpu-check, readOnly: true}}
      containers:
        - name: detector
          image: registry.k8s.io/node-problem-detector/node-problem-detector:v0.8.20
          command: [/node-problem-detector, --config.custom-plugin-monitor=/gpu-check/monitor.json]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts:
            - {name: plugin, mountPath: /gpu-check}
            - {name: evidence, mountPath: /evidence, readOnly: true}
