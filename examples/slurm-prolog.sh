#!/bin/sh
# In slurm.conf:  Prolog=/opt/gpu-check/slurm-prolog.sh  PrologFlags=Alloc  BatchStartTimeout=420
# Drains the node on the verdict "fail", with the finding as the reason. Nothing else does: Python, too, exits 1.
export PATH=/usr/local/bin:/usr/bin:/bin # a prolog has no PATH
export CUDA_DEVICE_ORDER=PCI_BUS_ID      # as Slurm numbers the job's GPUs
check=${1:-probe}
metrics=/var/lib/node_exporter/gpu.prom # one file for all of a node's checks

# A prolog runs outside the job's control group. Before a job with no GPU, the probe would take other jobs' GPUs.
if [ "$check" != health ] && [ -n "$SLURM_JOB_ID" ] && [ -z "$CUDA_VISIBLE_DEVICES" ]; then
    exit 0
fi

# A run that fails is repeated once, so the limit for both is over twice that for one.
# 180 s would also fit nvbandwidth's default tests on eight PCIe GPUs: we estimate 135 s with one link at half width.
said=$(cd /opt/gpu-check && timeout -k 5 400 venv/bin/python -m doit_cuda "$check" \
    probe_binary=doit-cuda-probe timeout=180 keep_days=30 prometheus="$metrics" format=text 2>&1)

case $(printf '%s\n' "$said" | sed -n 's/^Verdict: \([a-z]*\).*/\1/p') in
fail)
    finding=$(printf '%s\n' "$said" | sed -n 's/^  fail: //p' | head -n 1)
    scontrol update nodename="$SLURMD_NODENAME" state=drain reason="doit-cuda: $finding"
    exit 1 # Slurm then starts the job elsewhere
    ;;
"")
    grep -qs 'verdict="fail"} 1' "$metrics" || rm -f "$metrics" # an earlier pass must not stand
    logger -t gpu-check -- "no verdict: $said"
    ;;
esac
exit 0
