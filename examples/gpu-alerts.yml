# In prometheus.yml:  rule_files: [gpu-alerts.yml]
# For the last rule, scrape as the job "gpu-checks" each node_exporter that should serve a file of doit-cuda's:
# every GPU node's if the nodes check themselves, or the head node's if that runs `doit fleet`.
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
        for: 4h  # a nightly run writes the file only when it ends
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has had no verdict for over a day"

      # One check no longer starts, as after a mistyped setting, while others go on. Its old verdict stays in the file.
      # The prolog probes only between jobs. Leave out each check that you run only by hand, as `doit network` is here.
      - alert: GpuCheckStale
        expr: |
          (
            time() - doit_cuda_check_timestamp_seconds{check!~"doit-cuda-(probe|network)"} > 2 * 24 * 3600
            or time() - doit_cuda_check_timestamp_seconds{check="doit-cuda-probe"} > 7 * 24 * 3600
          ) unless on (host, check) doit_cuda_check_verdict{verdict="unknown"} == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.check }} has not run on {{ $labels.host }} for {{ $value | humanizeDuration }}"

      - alert: GpuNodeNeverChecked
        expr: up{job="gpu-checks"} == 1 unless on (instance) doit_cuda_check_timestamp_seconds
        for: 24h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} exports no verdict"
