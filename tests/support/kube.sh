#!/bin/bash
# The daemons of kube.py's cluster. Run as `kube.sh keep NODE...` in the folder that holds their settings.
# The cluster lives until standard input closes, which also happens when the caller is killed.
set -eu
shopt -s nullglob

# One line for each cgroup hierarchy: its controllers, and this process's folder in it.
hierarchies() {
    while IFS=: read -r _ controllers path; do
        [ -z "$controllers" ] || echo "$controllers /sys/fs/cgroup/${controllers#name=}$path"
    done </proc/self/cgroup
}

make_cgroup() {
    mkdir "$1"
    # A new cpuset takes no process until it has CPUs and memory.
    for file in cpuset.cpus cpuset.mems; do
        [ ! -e "$1/$file" ] || cat "$1/../$file" >"$1/$file"
    done
}

# Ours, and those of any keeper that was itself killed.
remove_cgroups() {
    while read -r _ folder; do
        for cgroup in "$folder"/doit-cuda-kube-*; do
            keeper=${cgroup##*-}
            if [ "$keeper" = $$ ] || [ ! -e "/proc/$keeper" ]; then
                find "$cgroup" -depth -type d -delete || true
            fi
        done
    done <<<"$HIERARCHIES"
}

# Cgroups outlive their namespace, so this process stays outside to remove them.
keep() {
    HIERARCHIES=$(hierarchies)
    export HIERARCHIES CGROUP=doit-cuda-kube-$$
    remove_cgroups
    trap remove_cgroups EXIT
    trap : HUP INT TERM
    while read -r _ folder; do
        make_cgroup "$folder/$CGROUP"
        for node; do make_cgroup "$folder/$CGROUP/$node"; done
    done <<<"$HIERARCHIES"
    unshare --net --uts --ipc --cgroup --pid --kill-child --mount-proc "$0" init "$@"
}

# The first process of the namespace: when it ends, the kernel ends all the others.
init() {
    # The folder's own path may be too long for a socket, or closed to other users.
    mount --bind . /mnt
    cd /mnt
    mount -t tmpfs -o mode=755 run /run
    # A kubelet sets these for the whole machine. It gets copies, and the rest are read-only.
    for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
        cat "/proc/sys/$name" >"/run/${name##*/}"
        mount --bind "/run/${name##*/}" "/proc/sys/$name"
    done
    for folder in /proc/sys/{fs,kernel,vm}; do
        mount --rbind "$folder" "$folder"
        mount -o remount,bind,ro "$folder"
    done
    # With no name server, a pull fails at once.
    [ ! -e /etc/resolv.conf ] || mount --bind resolv.conf /etc/resolv.conf

    ip link set lo up
    ip link add switch type bridge
    ip address add 192.0.2.254/24 dev switch
    ip link set switch up
    control_plane &
    for node; do
        plug_in "$node" "$@"
        start_node "$node" &
    done
    touch up
    cat >/dev/null
}

control_plane() {
    etcd --data-dir=/run/etcd &>etcd.log &
    kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=192.0.2.254 \
        --service-cluster-ip-range=10.96.0.0/24 --tls-cert-file=cert.pem --tls-private-key-file=key.pem \
        --token-auth-file=tokens.csv --authorization-mode=Node,RBAC --allow-privileged \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem \
        --kubelet-preferred-address-types=InternalIP \
        --audit-policy-file=audit.json --audit-log-path=audit.log &>apiserver.log &
    # A daemon that finds no server backs off for seconds.
    until kubectl --kubeconfig=setup.kubeconfig --cache-dir=/run/cache get --raw=/readyz &>/dev/null; do sleep 0.3; done
    touch serving
    kube-controller-manager --kubeconfig=controller-manager.kubeconfig --leader-elect=false --secure-port=0 \
        --root-ca-file=cert.pem --service-account-private-key-file=key.pem --flex-volume-plugin-dir=/run/volumes \
        --node-monitor-period=1s --kube-api-qps=200 --kube-api-burst=400 &>controller-manager.log &
    kube-scheduler --kubeconfig=scheduler.kubeconfig --leader-elect=false --secure-port=0 &>scheduler.log &
}

# Node nN is 192.0.2.N, and its pods are in 10.244.N.0/24.
plug_in() {
    local node=$1 other
    shift
    ip netns add "$node"
    ip link add "to-$node" type veth peer name eth0 netns "$node"
    ip link set "to-$node" master switch up
    ip -n "$node" address add "192.0.2.${node#n}/24" dev eth0
    ip -n "$node" link set eth0 up
    ip -n "$node" link set lo up
    for other; do
        [ "$other" = "$node" ] || ip -n "$node" route add "10.244.${other#n}.0/24" via "192.0.2.${other#n}"
    done
}

# A cgroup namespace has its root where the process is, so the three kubelets do not see each other's pods.
start_node() {
    while read -r _ folder; do echo 0 >"$folder/$CGROUP/$1/cgroup.procs"; done <<<"$HIERARCHIES"
    exec ip netns exec "$1" unshare --uts --cgroup "$0" node "$1"
}

node() {
    cd "$1"
    hostname "$1"
    for folder in /run /var/lib /var/log /sys/fs/cgroup; do mount -t tmpfs -o mode=755 "$1" "$folder"; done
    while read -r controllers _; do
        folder=/sys/fs/cgroup/${controllers#name=}
        mkdir "$folder"
        mount -t cgroup -o "$controllers" cgroup "$folder"
    done <<<"$HIERARCHIES"
    containerd --config=containerd.toml &>containerd.log &
    until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
    ctr --namespace=k8s.io images import ../images.tar
    until [ -e ../serving ]; do sleep 0.1; done
    exec kubelet --config=kubelet.json --kubeconfig="../$1.kubeconfig" --node-ip="192.0.2.${1#n}" &>kubelet.log
}

"$@"
