# A pod on the CronJob's volume, in which to run `doit faults`, `doit resolve` or a retest. It ends after an hour.
apiVersion: v1
kind: Pod
metadata: {name: gpu-check-shell, namespace: gpu-check}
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
        - {name: DOIT_CUDA_PROMETHEUS, value: gpu.prom}
      command: [sleep, "3600"]
