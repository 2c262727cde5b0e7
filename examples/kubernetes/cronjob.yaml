# Checks every GPU node each night, and keeps the evidence on a volume. Apply rbac.yaml first, and name your image.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: gpu-check, namespace: gpu-check}
spec:
  accessModes: [ReadWriteMany]  # node-problem-detector reads it on every node; without that, ReadWriteOnce will do
  resources: {requests: {storage: 10Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: gpu-check, namespace: gpu-check}
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # exit code 1 is a verdict, and 2 a node that could not be checked
      activeDeadlineSeconds: 14400
      template:
        spec:
          serviceAccountName: doit-cuda
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 65534, fsGroup: 65534, seccompProfile: {type: RuntimeDefault}}
          volumes:
            - {name: evidence, persistentVolumeClaim: {claimName: gpu-check}}
          containers:
            - name: doit
              image: REGISTRY/gpu-check
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: evidence, mountPath: /evidence}
              workingDir: /evidence
              env:
                - {name: HOME, value: /tmp}
                - {name: DOIT_CUDA_BUNDLE, value: /opt/gpu-check/bundle.tar.gz}
                - {name: DOIT_CUDA_RUNTIME_CLASS, value: nvidia}  # leave this out if the cluster has no such class
              command:
                - sh
                - -c
                - |
                  echo 'from doit_cuda.dodo import *' > dodo.py
                  exec python -m doit_cuda fleet via=kubernetes keep_days=30 prometheus=gpu.prom
