"""Nodes as network namespaces on one bridge, all inside namespaces of their own. `tc` sets each link's rate.

A script stands in for ssh. To NCCL each node is another host, so several can share one GPU.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from projects import wait_for, write

_PROGRAMS = ("ip", "tc", "unshare", "nsenter", "cc")
# Preloaded on a node, this makes its test misbehave as FAULT says.
_FAULTS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static int is(const char *fault) { return !strcmp(getenv("FAULT"), fault); }
ssize_t recv(int socket, char *data, size_t size, int flags) {
    ssize_t count = ((ssize_t (*)(int, char *, size_t, int))dlsym(RTLD_NEXT, "recv"))(socket, data, size, flags);
    if (count < 10000) return count;
    if (is("flips a bit")) data[count / 2] ^= 4;
    if (is("freezes")) kill(getppid(), SIGSTOP);
    while (is("hangs")) pause();
    return count;
}
int connect(int socket, const void *address, unsigned size) {
    if (is("may not call out")) return errno = EHOSTUNREACH, -1;
    return ((int (*)(int, const void *, unsigned))dlsym(RTLD_NEXT, "connect"))(socket, address, size);
}
"""


def unavailable():
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        return f"needs {', '.join(missing)}"
    trial = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "tc", "qdisc", "add", "dev", "lo", "root", "tbf"]
    if subprocess.run([*trial, "rate", "1gbit", "burst", "1mb", "latency", "1ms"], capture_output=True).returncode:
        return "needs root, to make namespaces, and a kernel with tc's tbf"
    return ""


class Fabric:
    def __init__(self, top, enter):
        self.top, self.enter = top, enter

    def run(self, command, node=None):
        inside = ["ip", "netns", "exec", node] if node else []
        finished = subprocess.run([*self.enter, *inside, "sh", "-ec", command], capture_output=True, text=True)
        assert not finished.returncode, finished.stderr
        return finished.stdout

    def limit(self, node, *, send=None, receive=None):
        """In Mbit/s."""
        for rate, device, where in ((send, "eth0", node), (receive, f"to-{node}", None)):
            if rate:
                self.run(f"tc qdisc replace dev {device} root tbf rate {rate}mbit burst 512kb latency 20ms", where)

    def unplug(self, node):
        self.run(f"ip link set to-{node} down")

    def set_variables(self, node, **variables):
        with open(self.top / node / "variables", "a") as file:
            file.writelines(f"export {name}='{value}'\n" for name, value in variables.items())

    def plant(self, node, fault):
        library = self.top / "faults.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=_FAULTS.encode(), check=True)
        self.set_variables(node, LD_PRELOAD=library, FAULT=fault)

    def list_programs(self):
        """Those of ours that are running."""
        states = self.run("cat /proc/[0-9]*/stat || true").splitlines()
        return [line for line in states if "(doit-cuda" in line and ") Z " not in line]


@contextmanager
def running(top, project, nodes, rate):
    """Makes `project` reach the nodes by ssh. `rate` is that of every link, in Mbit/s."""
    start = f"""#!/bin/sh -e
        mount -t tmpfs run /run; mount --bind {top}/hosts /etc/hosts
        ip link add switch type bridge; ip link set switch up
        while read -r address node; do
            ip netns add $node; ip link add to-$node type veth peer name eth0 netns $node
            ip link set to-$node master switch up
            ip -n $node address add $address/24 dev eth0; ip -n $node link set eth0 up; ip -n $node link set lo up
        done < /etc/hosts
        touch {top}/up
        while :; do sleep 1; done
    """
    hosts = "".join(f"192.0.2.{number} {node}\n" for number, node in enumerate(nodes, start=1))
    write(top, {"start": start, "hosts": hosts})
    write(top, {f"{node}/variables": f"export NCCL_HOSTID={node} TMPDIR={top / node}\n" for node in nodes})
    unshare = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", top / "start"]
    holder = subprocess.Popen(unshare, stdin=subprocess.DEVNULL)
    try:
        wait_for(lambda: (top / "up").exists() or holder.poll() is not None)
        pid = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()[0]
        fabric = Fabric(top, ["nsenter", "--target", pid, "--net", "--pid", "--mount"])
        ssh = f"""#!/bin/sh
            for word; do node=$command command=$word; done
            [ -d {top}/$node ] || {{ echo "ssh: connect to host $node port 22: No route to host" >&2; exit 255; }}
            command="hostname $node; cd {top}/$node; . ./variables; $command"
            exec {" ".join(fabric.enter)} ip netns exec $node unshare --uts sh -c "$command"
        """
        write(top, {"bin/ssh": ssh})
        project.env |= {"PATH": f"{top}/bin:{os.environ['PATH']}", "DOIT_CUDA_LOCK_FILE": "lock"}
        for node in nodes:
            fabric.limit(node, send=rate, receive=rate)
        yield fabric
    finally:
        holder.kill()
        holder.wait()
