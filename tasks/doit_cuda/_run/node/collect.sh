#!/bin/sh
# collect SECONDS LOCK_FILE [arguments of run]
# What `doit fleet` runs on a node. Prints the evidence as one archive in base64, between two marker lines.
# With --network, that archive holds the facts alone, and the program then takes its orders from descriptor 3.
here=$(dirname -- "$0")
seconds=$1 lock=$2
shift 2
evidence=$(mktemp -d) || exit 2
trap 'rm -rf "$evidence"' EXIT
trap 'exit 2' HUP INT TERM PIPE

if [ "${1:-}" != --health ] && command -v flock >/dev/null; then
    [ -e "$lock" ] || (umask 0 && set -C && : >"$lock") 2>/dev/null
    if [ -r "$lock" ]; then
        exec 9<"$lock"
        flock -w "$seconds" 9 || { echo "another measurement is still running on this node" >&2 && exit 2; }
    fi
fi

xml() {
    timeout -k 1 20 nvidia-smi -q -x 2>/dev/null 9<&-
    case $? in 124 | 137) printf '\ndoit-cuda: nvidia-smi -q -x did not return within 20 s\n' ;; esac
}

follow_load() {
    figures=pci.bus_id,clocks_throttle_reasons.active,clocks.sm,power.draw,temperature.gpu
    while kill -0 "$benchmark"; do
        timeout -k 1 20 nvidia-smi --query-gpu="$figures" --format=csv,noheader,nounits &
        sleep 1
        wait
    done
}

most=8388608
stop_a_flood() {
    while sleep 0.1 && kill -0 "$benchmark"; do
        if [ "$(stat -c %s "$evidence/txt" "$evidence/stderr" | sort -n | tail -n 1)" -gt "$most" ]; then
            : >"$evidence/flood"
            kill "$benchmark"
        fi
    done
}

# The timeout is the node's own, because closing a connection leaves its command running.
measure() {
    (ulimit -c 0 && exec timeout -k 2 "$seconds" "$here/run" "$@") >"$evidence/txt" 2>"$evidence/stderr" </dev/null &
    benchmark=$!
    stop_a_flood >/dev/null 2>&1 9<&- &
    if [ -s "$evidence/xml" ]; then
        case " $* " in *" --burn "*) follow_load >"$evidence/load.csv" 2>/dev/null 9<&- & follower=$! ;; esac
        # An idle link drops to Gen1, so only an answer from within the run counts.
        sleep 1
        xml >"$evidence/load.xml"
        kill -0 "$benchmark" 2>/dev/null || rm "$evidence/load.xml"
    fi
    wait "$benchmark"
    echo $? >"$evidence/code"
    [ -z "${follower:-}" ] || wait "$follower"
    truncate -s "<$most" "$evidence/txt" "$evidence/stderr"
}

[ -z "${CUDA_VISIBLE_DEVICES+set}" ] || printf %s "$CUDA_VISIBLE_DEVICES" >"$evidence/visible"
export _DOIT_CUDA_FACTS="$evidence/xml"
case " $* " in
*" --cpu "*) : >"$evidence/xml" ;;
*) xml >"$evidence/xml"; sh "$here/facts" >"$evidence/facts" 9<&- ;;
esac
if [ "${1:-}" = --health ] || [ "${1:-}" = --network ]; then
    echo 0 >"$evidence/code"
else
    start=$(date +%s)
    measure "$@"
    echo $(($(date +%s) - start)) >"$evidence/seconds"
    [ ! -s "$evidence/xml" ] || { xml; sh "$here/facts" 9<&-; } >"$evidence/after"
fi

echo "doit-cuda: begin"
tar -C "$evidence" -czf - . | base64
echo "doit-cuda: end"
[ "${1:-}" != --network ] || "$here/run" "$@" <&3
