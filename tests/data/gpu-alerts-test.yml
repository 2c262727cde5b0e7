rule_files: [../../examples/gpu-alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'doit_cuda_fault{host="a",gpu="3",serial="165",kind="wrong result"}', values: "1 1 stale" }
      - { series: 'doit_cuda_check_verdict{host="a",check="nvbandwidth",verdict="fail"}', values: "1 1 0" }
      - { series: 'doit_cuda_check_verdict{host="b",check="nvbandwidth",verdict="fail"}', values: "1 1 0" }
      - { series: 'doit_cuda_verdict{host="a",verdict="fail"}', values: "1 1 0" }
      - { series: 'doit_cuda_verdict{host="b",verdict="fail"}', values: "1 1 0" }
      - { series: 'doit_cuda_verdict{host="judged",verdict="fail"}', values: "1 1 0" }
      - { series: 'doit_cuda_check_verdict{host="judged",check="nvbandwidth",verdict="fail"}', values: "0 0 0" }
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuFault
        exp_alerts:
          - exp_labels: { host: a, gpu: "3", serial: "165", kind: wrong result, severity: critical }
            exp_annotations:
              summary: "a: wrong result on GPU 3 (165)"
              description: "`doit faults nodes=a` says what will close this fault."
      - eval_time: 5m
        alertname: GpuCheckFailed
        exp_alerts:
          - exp_labels: { host: b, check: nvbandwidth, verdict: fail, severity: warning }
            exp_annotations: { summary: b fails nvbandwidth }
      - eval_time: 5m
        alertname: GpuLogFailed
        exp_alerts:
          - exp_labels: { host: judged, verdict: fail, severity: warning }
            exp_annotations: { summary: a log of judged fails }
      - { eval_time: 10m, alertname: GpuLogFailed, exp_alerts: [] }
      - { eval_time: 10m, alertname: GpuFault, exp_alerts: [] }
      - { eval_time: 10m, alertname: GpuCheckFailed, exp_alerts: [] }

  - interval: 5m
    input_series:
      - { series: 'doit_cuda_check_verdict{host="a",check="site",verdict="unknown"}', values: "1+0x400" }
      - { series: 'doit_cuda_check_verdict{host="a",check="nvbandwidth",verdict="unknown"}', values: "1+0x200 0 1+0x200" }
    alert_rule_test:
      - { eval_time: 23h, alertname: GpuCheckUnknown, exp_alerts: [] }
      - eval_time: 25h
        alertname: GpuCheckUnknown
        exp_alerts:
          - exp_labels: { host: a, check: site, verdict: unknown, severity: warning }
            exp_annotations: { summary: site has been unknown on a for over a day }

  # On a, doit no longer starts, and node_exporter goes on serving the old file.
  - interval: 5m
    input_series:
      - { series: 'doit_cuda_check_timestamp_seconds{instance="a",host="a",check="nvbandwidth"}', values: "0+0x400" }
      - { series: 'doit_cuda_check_timestamp_seconds{instance="b",host="b",check="nvbandwidth"}', values: "0+300x400" }
      - { series: 'up{instance="a",job="gpu-checks"}', values: "1+0x400" }
      - { series: 'up{instance="c",job="gpu-checks"}', values: "1+0x400" }
    alert_rule_test:
      - { eval_time: 25h, alertname: GpuNodeNotChecked, exp_alerts: [] }
      - { eval_time: 23h, alertname: GpuNodeNeverChecked, exp_alerts: [] }
      - eval_time: 29h
        alertname: GpuNodeNotChecked
        exp_alerts:
          - exp_labels: { host: a, severity: warning }
            exp_annotations: { summary: a has had no verdict for over a day }
      - eval_time: 25h
        alertname: GpuNodeNeverChecked
        exp_alerts:
          - exp_labels: { instance: c, job: gpu-checks, severity: warning }
            exp_annotations: { summary: c exports no verdict }

  # Only `doit health` still runs, and the site's own check meets busy GPUs.
  - interval: 5m
    input_series:
      - { series: 'doit_cuda_check_timestamp_seconds{host="a",check="doit-cuda-health"}', values: "0+300x2400" }
      - { series: 'doit_cuda_check_timestamp_seconds{host="a",check="nvbandwidth"}', values: "0+0x2400" }
      - { series: 'doit_cuda_check_timestamp_seconds{host="a",check="doit-cuda-probe"}', values: "0+0x2400" }
      - { series: 'doit_cuda_check_timestamp_seconds{host="a",check="doit-cuda-network"}', values: "0+0x2400" }
      - { series: 'doit_cuda_check_timestamp_seconds{host="a",check="site"}', values: "0+0x2400" }
      - { series: 'doit_cuda_check_verdict{host="a",check="site",verdict="unknown"}', values: "1+0x2400" }
    alert_rule_test:
      - { eval_time: 47h, alertname: GpuCheckStale, exp_alerts: [] }
      - eval_time: 3d
        alertname: GpuCheckStale
        exp_alerts:
          - exp_labels: { host: a, check: nvbandwidth, severity: warning }
            exp_annotations: { summary: nvbandwidth has not run on a for 3d 0h 0m 0s }
      - eval_time: 8d
        alertname: GpuCheckStale
        exp_alerts:
          - exp_labels: { host: a, check: nvbandwidth, severity: warning }
            exp_annotations: { summary: nvbandwidth has not run on a for 8d 0h 0m 0s }
          - exp_labels: { host: a, check: doit-cuda-probe, severity: warning }
            exp_annotations: { summary: doit-cuda-probe has not run on a for 8d 0h 0m 0s }
