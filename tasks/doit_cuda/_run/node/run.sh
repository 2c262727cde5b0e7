#!/bin/sh
# run [nvbandwidth's arguments]     with none, the three default tests
# run --all                         every test of nvbandwidth
# run --probe [--cpu | TEST...]     the quick probe; `--burn SECONDS` sustains its load
# run --health                      what the driver knows, with no GPU work
# run --network [--cpu]             for `doit network`, which talks to the program
# run --bench NAME                  one of the project's own benchmarks
# Prints the benchmark's output, which `doit judge` reads. Exits 2, saying why, if this node cannot run it.
exec 9<&- 3<&- # collect's lock and input, which a daemon that the benchmark starts would keep
here=$(dirname -- "$(readlink -f -- "$0")")
. "$here/manifest.sh" || exit 2

refuse() {
    echo "ERROR: this node cannot run the bundle: $1" >&2
    exit 2
}

older() {
    [ "$1" != "$2" ] && [ "$(printf '%s\n' "$1" "$2" | sort -V | head -n 1)" = "$1" ]
}

# Native code runs on later GPUs of its own generation; PTX runs on any later GPU.
has_code_for() {
    for built in $architectures; do
        number=${built%%[!0-9]*}
        case $built in
        all*) return 0 ;;
        *-real) [ "$number" -le "$1" ] && [ $((number / 10)) -eq $(($1 / 10)) ] && return 0 ;;
        *) [ "$number" -le "$1" ] && return 0 ;;
        esac
    done
    return 1
}

check_gpus() {
    gpus=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) || return 0
    driver=${gpus%%,*}
    ! older "$driver" "$least_driver" ||
        refuse "the node has driver $driver, and the bundle needs $least_driver. Build the bundle with an older cuda=."
    for gpu in $(echo "$gpus" | sed -n 's/.*, *\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -u); do
        has_code_for "$gpu" || refuse "the bundle has no code for its sm_$gpu GPUs. Build the bundle with arch=$gpu."
    done
}

# Reads `nvidia-smi -q -x`, and names the processes that compute on a GPU which CUDA may use.
gpu_users() {
    index=-1
    sed -n -E 's/.*<(uuid|pid|type|process_name)>([^<]*)<.*/\1 \2/p' | while read -r tag value; do
        case $tag in
        uuid) index=$((index + 1)) uuid=$value ;;
        pid) pid=$value type=C ;;
        type) type=$value ;;
        process_name)
            case $type:$value in *nvidia-cuda-mps-server) continue ;; *C*:*) ;; *) continue ;; esac
            for seen in $(echo "${CUDA_VISIBLE_DEVICES-$index}" | tr , ' '); do
                case $seen in "$index" | MIG-*) ;; *) [ "${uuid#"$seen"}" != "$uuid" ] || continue ;; esac
                echo "GPU $index is in use by $value (pid $pid)"
                break
            done
            ;;
        esac
    done
}

# collect has asked nvidia-smi already, and tells this refusal from the others by its code.
check_idle() {
    if [ -n "${_DOIT_CUDA_FACTS:-}" ]; then
        users=$(gpu_users <"$_DOIT_CUDA_FACTS") code=75
    else
        users=$(timeout -k 1 20 nvidia-smi -q -x 2>/dev/null | gpu_users) code=2
    fi
    [ -n "$users" ] || return 0
    echo "$users" | sed 's/.*/ERROR: &; measure again when it is idle./' >&2
    exit "$code"
}

if [ "${1:-}" = --health ]; then
    timeout -k 1 20 nvidia-smi -q -x
    exec sh "$here/facts"
fi

[ $# -gt 0 ] || [ -f "$here/bin/nvbandwidth" ] || [ -z "$benchmarks" ] || set -- --bench "${benchmarks%% *}"
program=bin/nvbandwidth
case ${1:-} in
--probe) program=bin/doit-cuda-probe && shift ;;
--network) program=bin/doit-cuda-network && shift && set -- "$@" --nccl "$here/nccl/libnccl.so.2" ;;
--all) shift ;;
--bench) program=benchmarks/${2:-} && set -- ;;
"") set -- -t device_to_host_memcpy_ce host_to_device_memcpy_ce device_to_device_bidirectional_memcpy_read_ce ;;
esac

[ "$(uname -m)" = "$machine" ] ||
    refuse "the node is $(uname -m), and the bundle is for $machine. Run \`doit bundle\` on a machine like the node."
glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || refuse "the node has no glibc."
! older "${glibc#* }" "$least_glibc" ||
    refuse "the node has $glibc, and the bundle needs $least_glibc. Build the bundle on a system as old as the node's."
(cd "$here" && sha256sum --check --quiet SHA256SUMS >/dev/null 2>&1) ||
    refuse "the bundle's files are damaged. Unpack it again."
[ -f "$here/$program" ] ||
    refuse "the bundle holds no ${program#*/}. Build it again with another device= or benchmark=."
[ -x "$here/$program" ] || refuse "programs may not run in $here. Unpack the bundle elsewhere, or set node_dir=."

case $program:${1:-} in
*:--cpu) ;;
bin/*) check_gpus && check_idle ;;
*) case " $gpu_benchmarks " in *" ${program#*/} "*) check_gpus ;; esac ;;
esac

# A stubs folder would hide the real driver.
others=$(echo "${LD_LIBRARY_PATH:-}" | tr : '\n' | grep -v -e '/stubs/*$' -e '^$' | paste -s -d : -)
export LD_LIBRARY_PATH="$here/lib${others:+:$others}"
if ldd "$here/$program" 2>/dev/null | grep -q -E 'lib(cuda|nvidia-ml)\.so.*not found'; then
    refuse "the node has no NVIDIA driver (libcuda.so.1 or libnvidia-ml.so.1 was not found)."
fi
exec "$here/$program" "$@"
