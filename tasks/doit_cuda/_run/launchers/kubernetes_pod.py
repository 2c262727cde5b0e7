"""The pod in which a node is checked. It meets the `restricted` level of pod security."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..._project.settings import Settings
from ..launcher import Needs

GPU = "nvidia.com/gpu"
#: Our pods tolerate this taint, which lets an operator retest a node that takes no other pod.
RETEST_TAINT = "doit-cuda/retest"
_NOBODY = 65534
# The pod ends by itself after five minutes with no command, so a killed run holds no GPU for long.
# kubernetes.sh makes /tmp/.wanted before it sends another command.
_WAIT = """trap exit TERM
idle=0
while [ $((idle += 1)) -le 60 ]; do
    sleep 5 & wait
    if rm /tmp/.wanted 2>/dev/null || [ -e /tmp/.busy ]; then idle=0; fi
done"""
# Some clusters, such as GKE, mount the driver in /usr/local/nvidia and leave the rest to the image.
_RUN = (
    'export PATH="$PATH:/usr/local/nvidia/bin"'
    ' LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"; '
    '[ "$1" = NOTHING ] || command -v nvidia-smi >/dev/null || { echo "doit-cuda: pod driver: " >&2; exit 2; }; '
    'shift; : >/tmp/.busy; "$@"; code=$?; mv /tmp/.busy /tmp/.wanted; exit $code'
)


def wrap_for_pod(command: Sequence[str], needs: Needs) -> list[str]:
    return ["sh", "-c", _RUN, "doit-cuda", needs.name, *command]


def make_manifest(
    settings: Settings, name: str, labels: Mapping[str, str], node: str, *, gpus: int, needs: Needs, seconds: float
) -> dict[str, Any]:
    """The pod is stopped after `seconds`."""
    variables = {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    if needs is not Needs.GPUS:  # otherwise the device plugin sets this
        variables["NVIDIA_VISIBLE_DEVICES"] = "all" if needs is Needs.DRIVER else "void"
    container = {
        "name": "check",
        "image": settings.image,
        "command": ["sh", "-c", _WAIT],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "resources": {"limits": {GPU: gpus}} if needs is Needs.GPUS else {},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    # With nodeName in its place, the pod would pass the scheduler by, and land on a node that is cordoned or full.
    on_the_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    spec = {
        "containers": [container],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_the_node]}}
        },
        "tolerations": [{"key": key, "operator": "Exists"} for key in (GPU, RETEST_TAINT, *settings.tolerate)],
        "runtimeClassName": settings.runtime_class,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": math.ceil(seconds),
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": _NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": dict(labels)}, "spec": spec}
