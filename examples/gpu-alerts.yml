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

      # A run that met a busy GPU does not count as a check.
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
