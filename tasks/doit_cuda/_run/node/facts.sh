#!/bin/sh
# What the XML of `nvidia-smi -q -x` lacks: the NVLinks' states and errors, the InfiniBand and RoCE ports, and the
# driver's lines in the kernel log.
for option in -s -e; do
    timeout -k 1 20 nvidia-smi nvlink "$option" 2>/dev/null
    case $? in 124 | 137) printf '\ndoit-cuda: nvidia-smi nvlink %s did not return within 20 s\n' "$option" ;; esac
done
ls -d /sys/bus/pci/devices/*/infiniband 2>/dev/null
set --
for adapter in /sys/class/infiniband/*; do
    [ -d "$adapter" ] || continue
    for file in hca_type board_id device/uevent device/physfn/vendor device/sfnum; do
        set -- "$@" "$adapter/$file"
    done
    for file in link_layer state phys_state rate counters/link_downed counters/symbol_error \
        counters/link_error_recovery counters/port_rcv_errors counters/local_link_integrity_errors \
        counters/excessive_buffer_overrun_errors; do
        set -- "$@" "$adapter"/ports/*/"$file"
    done
done
# grep exits 2 as some of these files are absent. Each is a question to the adapter's firmware, which may hang.
[ $# -eq 0 ] || timeout -k 1 20 grep -s -H . "$@"
case $? in
0 | 1 | 2) printf '\ndoit-cuda: all ports listed\n' ;;
*) printf '\ndoit-cuda: the ports did not answer\n' ;;
esac
if log=$(dmesg 2>/dev/null) && [ -n "$log" ]; then
    echo "doit-cuda: kernel log"
    printf '%s\n' "$log" | grep -E 'NVRM|nvidia-nvswitch|nvidia-nvlink|nvidia-modeset|SXid'
fi
exit 0
