"""Real Slurm and ssh daemons on loopback, in network, process and mount namespaces of their own.

Each node has its own host name and its own /mnt, and 8 CPUs and 8 stand-in GPUs as GRES. The last node never starts.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from projects import wait_for, write

NODES = ["n1", "n2", "n3", "n4", "n5"]
_PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "sshd", "ssh", "ssh-keygen", "ip", "unshare", "nsenter")


def unavailable():
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        return f"needs {', '.join(missing)}"
    if (
        os.geteuid()
        or subprocess.run(
            ["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"], capture_output=True
        ).returncode
    ):
        return "needs root, to make namespaces"
    return ""


def _slurm_conf(top):
    lines = f"""ClusterName=test SlurmctldHost=head(127.0.0.1) SlurmUser=root AuthInfo=socket=/run/munge.socket
        StateSaveLocation={top}/state SlurmdSpoolDir=/mnt/spool SlurmdPidFile=/mnt/slurmd.pid
        SlurmctldPidFile=/run/ctld.pid
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none ReturnToService=2
        SlurmdParameters=config_overrides SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory GresTypes=gpu
        DefMemPerCPU=100
        HealthCheckProgram={top}/health HealthCheckInterval=2
        Prolog={top}/prolog SlurmctldLogFile={top}/slurmctld.log SlurmdLogFile={top}/%n.log""".split()
    lines += [
        f"NodeName={node} NodeAddr=127.0.0.1 NodeHostname={node} Port={17000 + number} CPUs=8 Gres=gpu:8"
        " RealMemory=8000"
        for number, node in enumerate(NODES)
    ]
    lines += ["PartitionName=all Nodes=ALL Default=YES", "PartitionName=greedy Nodes=ALL DefMemPerCPU=4096"]
    return "\n".join([*lines, ""])


@contextmanager
def running(top):
    """Yields a command prefix that enters the cluster's head node, and its environment."""
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", top / name], check=True)
    hosts = "".join(
        f"Host {node}\n  Port {2200 + number}\n  HostKeyAlias {node}\n" for number, node in enumerate(NODES)
    )
    key = (top / "host.pub").read_text()
    start = f"""#!/bin/sh -e
        ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname head
        mount -t tmpfs -o mode=755 run /run; mkdir /run/sshd {top}/state
        head -c 1024 /dev/urandom > /run/munge.key; chmod 400 /run/munge.key
        munged --force --key-file=/run/munge.key --socket=/run/munge.socket --pid-file=/run/munge.pid \
            --log-file=/run/munge.log --seed-file=/run/seed
        for gpu in 0 1 2 3 4 5 6 7; do mknod /run/gpu$gpu c 240 $gpu; done
        slurmctld
        port=2200
        for node in {" ".join(NODES[:-1])}; do
            unshare --mount --uts sh -ec "hostname $node; mount -t tmpfs $node /mnt; mkdir /mnt/spool
                slurmd -N $node; $(command -v sshd) -f {top}/sshd_config -p $port"
            port=$((port + 1))
        done
        touch {top}/up
        while :; do sleep 1; done
    """
    files = {
        "start": start,
        "prolog": f"#!/bin/sh\n[ ! -e {top}/site-prolog ] || exec {top}/site-prolog\n",
        "health": f"#!/bin/sh\n[ ! -e {top}/site-health ] || SLURM_CONF={top}/slurm.conf {top}/site-health\n",
        "gres.conf": "Name=gpu File=/run/gpu[0-7]\n",
        "slurm.conf": _slurm_conf(top),
        "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
        "sshd_config": (
            f"ListenAddress 127.0.0.1\nHostKey {top}/host\n"
            f"AuthorizedKeysFile {top}/user.pub\nStrictModes no\nPidFile none\nUsePAM yes\n"
        ),
        "ssh_config": (
            f"{hosts}Host *\n  HostName 127.0.0.1\n  IdentityFile {top}/user\n  UserKnownHostsFile {top}/known_hosts\n"
        ),
        "known_hosts": "".join(f"{node} {key}" for node in NODES),
        "bin/ssh": f'#!/bin/sh\nexec {shutil.which("ssh")} -F {top}/ssh_config "$@"\n',
    }
    write(top, files)
    env = {"SLURM_CONF": str(top / "slurm.conf"), "PATH": f"{top}/bin:{os.environ['PATH']}"}
    unshare = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc", top / "start"]
    holder = subprocess.Popen(unshare, env=os.environ | env, stdin=subprocess.DEVNULL)
    try:
        wait_for(lambda: (top / "up").exists() or holder.poll() is not None)
        pid = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()[0]
        enter = ["nsenter", "--target", pid, "--net", "--uts", "--pid", "--mount", "--wd=."]
        idle = [*enter, "sinfo", "--noheader", "--responding", "--states=idle", "--format=%D"]
        wait_for(lambda: subprocess.run(idle, env=os.environ | env, capture_output=True).stdout.strip() == b"4")
        yield enter, env
    finally:
        holder.kill()
        holder.wait()
