#!/bin/sh
# What the XML of `nvidia-smi -q -x` lacks: the NVLinks' states and errors, and the driver's lines in the kernel log.
for option in -s -e; do
    timeout -k 1 20 nvidia-smi nvlink "$option" 2>/dev/null
    case $? in 124 | 137) printf '\ndoit-cuda: nvidia-smi nvlink %s did not return within 20 s\n' "$option" ;; esac
done
if log=$(dmesg 2>/dev/null) && [ -n "$log" ]; then
    echo "doit-cuda: kernel log"
    printf '%s\n' "$log" | grep -E 'NVRM|nvidia-nvswitch|nvidia-nvlink|nvidia-modeset|SXid'
fi
exit 0
