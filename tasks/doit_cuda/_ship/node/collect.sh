#!/bin/sh
# collect SECONDS LOCK_FILE [arguments of run]
# What `doit fleet` runs on a node. Prints the evidence as one archive in base64, between two marker lines.
here=$(dirname -- "$0")
seconds=$1 lock=$2
shift 2
evidence=$(mktemp -d) || exit 2
trap 'rm -rf "$evidence"' EXIT
trap 'exit 2' HUP INT TERM PIPE

if command -v flock >/dev/null; then
    [ -e "$lock" ] || (umask 0 && set -C && : >"$lock") 2>/dev/null
    if [ -r "$lock" ]; then
        exec 9<"$lock"
        flock -w "$seconds" 9 || { echo "another measurement is still running on this node" >&2 && exit 2; }
    fi
fi

facts() {
    case " $* " in *" --cpu "*) ;; *) timeout -k 1 20 nvidia-smi -q -x 2>/dev/null 9<&- ;; esac
}

# The timeout is the node's own, because closing a connection leaves its command running.
measure() {
    (ulimit -c 0 && ulimit -f 16384 && exec timeout -k 2 "$seconds" "$here/run" "$@") >"$evidence/txt" 2>"$evidence/stderr" </dev/null &
    benchmark=$!
    if [ -s "$evidence/xml" ]; then
        # An idle link drops to Gen1, so only an answer from within the run counts.
        sleep 1
        facts "$@" >"$evidence/load.xml"
        kill -0 "$benchmark" 2>/dev/null || rm "$evidence/load.xml"
    fi
    wait "$benchmark"
    echo $? >"$evidence/code"
}

export _DOIT_CUDA_FACTS="$evidence/xml"
facts "$@" >"$evidence/xml"
measure "$@"

echo "doit-cuda: begin"
tar -C "$evidence" -czf - . | base64
echo "doit-cuda: end"
