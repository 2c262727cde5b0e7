"""A real Kubernetes cluster of three nodes, in network, process, mount and cgroup namespaces of its own.

Each node has its own kubelet and containerd, and 8 stand-in GPUs as an extended resource. This file writes the
settings, and kube.sh starts the daemons, which see `top` as /mnt. Their logs are in `top`.
"""

import base64
import json
import os
import secrets
import shlex
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import kube_images
from projects import wait_for, write

IMAGE = kube_images.IMAGE
NODES = ["n1", "n2", "n3"]
#: Where .ci/run installs the programs.
_TOOLS = Path("/opt/doit-cuda-kubernetes")
_PATH = f"{_TOOLS}/bin:{_TOOLS}/debian/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "runc")
_PROGRAMS += ("containerd", "ctr", "openssl", "ip", "unshare", "nsenter", "dpkg-query", *kube_images.PROGRAMS)
_GPU = "nvidia.com/gpu"
#: The user and group of each kubeconfig. `setup` starts the cluster, so that the audit log begins empty.
_USERS = {
    "admin": ("admin", "system:masters"),
    "setup": ("system:setup", "system:masters"),
    "controller-manager": ("system:kube-controller-manager", "system:masters"),
    "scheduler": ("system:kube-scheduler", "system:masters"),
} | {node: (f"system:node:{node}", "system:nodes") for node in NODES}
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", *(user for user, _ in _USERS.values() if user != "admin")]},
        {"level": "Metadata"},
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "tlsCertFile": "/mnt/cert.pem",
    "tlsPrivateKeyFile": "/mnt/key.pem",
    "registerWithTaints": [{"key": _GPU, "value": "present", "effect": "NoSchedule"}],
    "volumePluginDir": "/run/volumes",
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    # An image that was collected could not be pulled again.
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "0%"},
    # The machine's own programs must not be killed in place of ours.
    "oomScoreAdj": 0,
}


def unavailable():
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
        return f"needs {', '.join(missing)}; .ci/run installs them"
    trial = ["unshare", "--net", "--cgroup", "--pid", "--fork", "--mount-proc", "true"]
    if os.geteuid() or subprocess.run(trial, capture_output=True).returncode:
        return "needs root, to make namespaces"
    if not os.access("/sys/fs/cgroup/memory/tasks", os.W_OK):
        return "needs writable cgroups of version 1"
    return ""


def _containerd(node):
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    return f"""version = 2
        # This one would make a folder in the machine's /opt.
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [{cri}]
        sandbox_image = "{kube_images.PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        [{cri}.cni]
        bin_dir = "{_TOOLS}/debian/usr/lib/cni"
        conf_dir = "/mnt/{node}/cni"
        [{cri}.containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        [{cri}.containerd.runtimes.nvidia]
        runtime_type = "io.containerd.runc.v2"
        base_runtime_spec = "/mnt/{node}/nvidia.json"
    """


def _nvidia_spec(node):
    """It replaces containerd's whole default, so it must repeat what any container needs."""
    mounts = [
        ("proc", "proc", "/proc", "nosuid noexec nodev"),
        ("tmpfs", "tmpfs", "/dev", "nosuid mode=755 size=65536k"),
        ("devpts", "devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
        ("mqueue", "mqueue", "/dev/mqueue", "nosuid noexec nodev"),
        ("sysfs", "sysfs", "/sys", "nosuid noexec nodev ro"),
        ("bind", f"/mnt/{node}/driver", "/usr/local/nvidia", "rbind ro"),
    ]
    names = "CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP NET_BIND_SERVICE SYS_CHROOT"
    capabilities = [f"CAP_{name}" for name in [*names.split(), "KILL", "AUDIT_WRITE"]]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {"cwd": "/", "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities)},
        "mounts": [
            {"type": kind, "source": source, "destination": destination, "options": options.split()}
            for kind, source, destination, options in mounts
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")],
            "resources": {"devices": [{"allow": False, "access": "rwm"}]},
        },
    }


def _pod_network(node):
    addresses = {"type": "host-local", "subnet": f"10.244.{node[1:]}.0/24"}
    bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": addresses}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}


def _kubeconfig(top, token, namespace="default", host="127.0.0.1"):
    authority = base64.b64encode((top / "cert.pem").read_bytes()).decode()
    server = {"server": f"https://{host}:6443", "certificate-authority-data": authority}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "current-context": "test",
        }
    )


def _write_settings(top):
    write(top, {"images.tar": kube_images.archive(), "audit.json": json.dumps(_AUDIT), "resolv.conf": ""})
    # One key serves as the authority, for every server, and to sign tokens.
    openssl = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1,IP:192.0.2.254"""
    subprocess.run(openssl.split(), cwd=top, env={"PATH": _PATH}, check=True, capture_output=True)
    tokens = ""
    for name, (user, group) in _USERS.items():
        token = secrets.token_hex()
        tokens += f"{token},{user},{user},{group}\n"
        host = "192.0.2.254" if name in NODES else "127.0.0.1"
        write(top, {f"{name}.kubeconfig": _kubeconfig(top, token, host=host)})
    write(top, {"tokens.csv": tokens})
    for node in NODES:
        files = {"kubelet.json": _KUBELET, "nvidia.json": _nvidia_spec(node), "cni/pods.conflist": _pod_network(node)}
        write(top / node, {name: json.dumps(value) for name, value in files.items()})
        write(top / node, {"containerd.toml": _containerd(node)})
        (top / node / "driver").mkdir()
        (top / node / "driver").chmod(0o755)


class Cluster:
    def __init__(self, top):
        self.top = top
        self.audit_log = top / "audit.log"
        self.env = {"PATH": f"{top}/bin:{os.environ['PATH']}", "KUBECONFIG": str(top / "admin.kubeconfig")}

    def kubectl(self, *words, input=None):
        command = [self.top / "bin/kubectl", *words]
        finished = subprocess.run(command, input=input or "", env=os.environ | self.env, capture_output=True, text=True)
        assert not finished.returncode, finished.stderr
        return finished.stdout

    def kubeconfig_of(self, namespace, service_account):
        token = self.kubectl("create", "token", service_account, f"--namespace={namespace}", "--duration=24h").strip()
        path = self.top / f"{namespace}_{service_account}.kubeconfig"
        path.write_text(_kubeconfig(self.top, token, namespace))
        return path

    def driver(self, node):
        """Pods of the runtime class `nvidia` see it as /usr/local/nvidia. Change what it holds, but keep the folder."""
        return self.top / node / "driver"


def _wait_until_usable(cluster):
    def kubectl(*words, input=None):
        return cluster.kubectl(f"--kubeconfig={cluster.top}/setup.kubeconfig", *words, input=input)

    def usable():
        time.sleep(0.2)
        found = json.loads(kubectl("get", "nodes,serviceaccounts,configmaps", "--output=json"))["items"]
        by_name = {item["metadata"]["name"]: item for item in found}
        # A pod needs its account and the authority's certificate. A node loses its other taint once it is Ready.
        return {"default", "kube-root-ca.crt", *NODES} <= by_name.keys() and all(
            by_name[node]["spec"]["taints"] == _KUBELET["registerWithTaints"] for node in NODES
        )

    wait_for((cluster.top / "serving").exists, seconds=120)
    nvidia = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
    kubectl("create", "--validate=false", "--filename=-", input=json.dumps(nvidia | {"handler": "nvidia"}))
    wait_for(usable, seconds=120)
    gpus = json.dumps({"status": {"capacity": {_GPU: "8"}, "allocatable": {_GPU: "8"}}})
    kubectl("patch", "nodes", *NODES, "--subresource=status", "--type=merge", f"--patch={gpus}")


@contextmanager
def running(top):
    """Yields a Cluster whose nodes are Ready. `top` is an empty folder."""
    top = top.absolute()
    _write_settings(top)
    # In a session of its own, it survives a kill of the tests' process group, and cleans up after it.
    keep = [Path(__file__).with_name("kube.sh"), "keep", *NODES]
    with (
        open(top / "start.log", "w") as log,
        subprocess.Popen(
            keep, cwd=top, env={"PATH": _PATH}, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        ) as keeper,
    ):
        wait_for(lambda: (top / "up").exists() or keeper.poll() is not None)
        assert keeper.poll() is None, (top / "start.log").read_text()
        pid = Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text().split()[0]
        kubectl = f"""#!/bin/sh
            export KUBECACHEDIR={shlex.quote(str(top / "cache"))}
            exec {shutil.which("nsenter", path=_PATH)} --target {pid} --net {_TOOLS}/bin/kubectl "$@"
        """
        write(top, {"bin/kubectl": kubectl})
        cluster = Cluster(top)
        _wait_until_usable(cluster)
        yield cluster
