# sh kubernetes.sh POD MANIFEST SECONDS COMMAND...
# Runs the command in the pod, and leaves the pod for the next command. If the pod is not running, it has so many
# seconds to start. If it does not start, the last line on standard error is "doit-cuda: pod STAGE: what the cluster
# said", which kubernetes.py puts into words.
pod=$1 manifest=$2 end=$(($(date +%s) + $3))
shift 3

# With its own --request-timeout, kubectl in a pod no longer finds the cluster.
ask() { timeout --foreground 30 kubectl "$@"; }

remove_pod() { ask delete pod "$pod" --ignore-not-found --timeout=20s </dev/null >/dev/null 2>&1; }

give_up() {
    remove_pod # a pending pod would take the GPUs later
    printf '\ndoit-cuda: pod %s: %s\n' "$1" "$(printf %s "$2" | tr '\n' ' ')" >&2
    exit 2
}

create_pod() {
    # Pods that are created at once can meet in a quota's count.
    for try in 1 2 3 4 5; do
        said=$(printf %s "$manifest" | ask create --validate=false -f - 2>&1) && return
        case $try$said in [1-4]*"(Conflict)"*) sleep "$try" ;; *) give_up refused "$said" ;; esac
    done
}

wait_for_pod() {
    scheduled='.status.conditions[?(@.type=="PodScheduled")]' container='.status.containerStatuses[0].state.*'
    form="{.status.phase} {$scheduled.reason}{$container.reason}: {$scheduled.message}{$container.message}{.status.message}"
    pause=0.5 refusals=0
    while sleep "$pause"; do
        state=$(ask get pod "$pod" -o "jsonpath=$form" </dev/null 2>/dev/null) || state="its state could not be read"
        case $state in
        Running*) return ;;
        # The scheduler may take a moment to learn that our last pod has left.
        "Pending Unschedulable"*) [ $((refusals += 1)) -lt 4 ] || give_up unschedulable "${state#*: }" ;;
        "Pending ErrImage"* | "Pending ImagePull"* | "Pending InvalidImage"*) give_up image "${state#*: }" ;;
        "Pending CreateContainer"* | Failed* | Succeeded*) give_up failed "$state" ;;
        esac
        [ "$(date +%s)" -lt "$end" ] || give_up late "$state"
        case $pause in 0.5) pause=1 ;; 1) pause=1.5 ;; 1.5) pause=2 ;; *) pause=3 ;; esac
    done
}

if ! ask exec --container=check "$pod" -- touch /tmp/.wanted </dev/null >/dev/null 2>&1; then
    remove_pod # it may have waited too long for this command, and ended
    create_pod
    wait_for_pod
fi

# The command's own last words say more than kubectl's.
{ said=$(kubectl exec --stdin --container=check "$pod" -- "$@" 2>&1 >&3); } 3>&1
code=$?
case $code in 137 | 143) give_up ended "exit code $code" ;; esac
printf '%s\n' "$said" | grep -v '^command terminated with exit code' >&2
exit $code
