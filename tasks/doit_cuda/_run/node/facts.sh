#!/bin/sh
# What the XML of `nvidia-smi -q -x` lacks: the NVLinks' states and errors, and the driver's lines in the kernel log.
for option in -s -e; do
    timeout -k 1 20 nvidia-smi nvlink "$option" 2>/dev/null
done
if log=$(dmesg 2>/dev/null) && [ -n "$log" ]; then
    echo "doit-cuda: kernel log"
    printf '%s\n' "$log" | grep -E 'NVRM: |SXid'
fi
exit 0
