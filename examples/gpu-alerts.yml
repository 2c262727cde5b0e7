# In prometheus.yml:  rule_files: [gpu-alerts.yml]
# The last rule takes the node_exporters of your GPU nodes to be the job "gpu-nodes".
groups:
  - name: doit-cuda
    rules:
      - alert: GpuFault
        expr: doit_cuda_fault == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }}: {{ $labels.kind }}{{ if $labels.gpu }} on GPU {{ $labels.gpu }} ({{ $labels.serial }}){{ end }}"
          description: "`doit faults nodes={{ $labels.host }}` says what will close this fault."

      # A failure that only your own limits make, such as gpus= or floors=, opens no fault.
      - alert: GpuCheckFailed
        expr: doit_cuda_check_verdict{verdict="fail"} == 1 unless on (host) doit_cuda_fault
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} fails {{ $labels.check }}"

      # `doit judge` on saved logs gives a verdict, and neither a check nor a fault.
      - alert: GpuLogFailed
        expr: doit_cuda_verdict{verdict="fail"} == 1 unless on (host) (doit_cuda_fault or doit_cuda_check_verdict{verdict="fail"} == 1)
        labels:
          severity: warning
        annotations:
          summary: "a log of {{ $labels.host }} fails"

      # Such as a script of yours that always crashes, or GPUs that are never idle, while other checks pass.
      - alert: GpuCheckUnknown
        expr: doit_cuda_check_verdict{verdict="unknown"} == 1
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.check }} has been unknown on {{ $labels.host }} for over a day"

      # If doit cannot start, the old file stays. A run that met a busy GPU does not count as a check either.
      - alert: GpuNodeNotChecked
        expr: time() - max by (host) (doit_cuda_check_timestamp_seconds) > 24 * 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has had no verdict for over a day"

      - alert: GpuNodeNeverChecked
        expr: up{job="gpu-nodes"} == 1 unless on (instance) doit_cuda_check_timestamp_seconds
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} exports no verdict"
