"""What Slurm says of the nodes, and the `srun` that gets all of a node's CPUs and GPUs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import process
from ..nodes import expand, in_allocation

#: The other variables of an allocation describe the job's own tasks, and `srun` would shape our step after them.
_KEPT = re.compile(r"SLURM_(CONF|CONF_SERVER|JWT|JOB_?ID|CLUSTERS|CLUSTER_NAME|WORKING_CLUSTER|EXPORT_ENV)")
_INHERITED = re.compile(r"(SLURM|SRUN)_.*|CUDA_VISIBLE_DEVICES")
_SECONDS_TO_ANSWER = 30


class Node(NamedTuple):
    """A count is 0 where Slurm has none."""

    #: What a step can have.
    cpus: int = 0
    gpus: int = 0
    #: What the node has.
    all_gpus: int = 0
    #: Why it takes no job, if it is drained.
    drained: str = ""
    #: A step asks for GPUs as its job did: --gres may be refused in a job with --gpus, and --gpus needs cons_tres.
    by_node: bool = True


def _scontrol(*words: str) -> str:
    """Where this fails, `srun` fails too and says why."""
    result = process.capture(["scontrol", *words], timeout=_SECONDS_TO_ANSWER)
    return result.stdout.decode(errors="replace")


def _value(key: str, text: str) -> str:
    found = re.search(rf"(?<!\S){key}=(\S*)", text)
    return found[1] if found else ""


def _gpus(gres: str) -> int:
    """Of a list such as gpu:h100:8(S:0-1),shard:64 or gpu(CNT:8)."""
    kinds = re.sub(r"\([^)]*\)", "", re.sub(r"\(CNT:(\d+)\)", r":\1", gres)).split(",")
    return sum(int(found[1]) for kind in kinds if (found := re.fullmatch(r"gpu:(?:.*:)?(\d+)", kind)))


def read_nodes(text: str) -> dict[str, Node]:
    """From `scontrol show node`."""
    nodes = {}
    for block in re.split(r"^(?=NodeName=)", text, flags=re.MULTILINE)[1:]:
        gpus, reason = _gpus(_value("Gres", block)), re.search(r"^\s*Reason=(.*)", block, re.MULTILINE)
        drained = (reason[1] if reason else "no reason was given") if "DRAIN" in _value("State", block) else ""
        cpus = int(_value("CPUEfctv", block) or _value("CPUTot", block) or 0)
        nodes[_value("NodeName", block)] = Node(cpus, gpus, gpus, drained)
    return nodes


def read_job(text: str, nodes: dict[str, Node]) -> dict[str, Node]:
    """From `scontrol --details show job`: its share of each node. A draining node still runs a job's steps."""
    shares = {}
    for line in re.findall(r"^\s*Nodes=\S+ CPU_IDs=.*", text, re.MULTILINE):
        for name in expand(_value("Nodes", line)):
            all_gpus = nodes.get(name, Node()).all_gpus
            shares[name] = Node(0, _gpus(_value("GRES", line)), all_gpus, by_node="gpu" in _value("TresPerNode", text))
    return shares


def ask(names: Sequence[str]) -> dict[str, Node]:
    nodes = read_nodes(_scontrol("show", "node", *(names if len(names) == 1 else ())))
    if in_allocation():
        return read_job(_scontrol("--details", "show", "job", os.environ["SLURM_JOB_ID"]), nodes)
    return nodes


def srun(name: str, node: Node, timeout: float, deadline: float) -> list[str]:
    """A job or step for each node, so that one that is down or busy holds up no other."""
    words = ["srun", "--nodes=1", "--ntasks=1", f"--nodelist={name}", "--job-name=doit-cuda"]
    words += ["--quiet", "--chdir=/", "--cpu-bind=none", f"--immediate={math.ceil(min(timeout, 30))}"]
    gpus = [f"--gres=gpu:{node.gpus}" if node.by_node else f"--gpus={node.gpus}"] if node.gpus else []
    if in_allocation():
        unset = [f"--unset={each}" for each in os.environ if _INHERITED.fullmatch(each) and not _KEPT.fullmatch(each)]
        return ["env", *unset, *words, *gpus, "--overlap", "--whole"]
    if not any(os.environ.get(f"SLURM_{each}") for each in ("GRES", "GPUS", "GPUS_PER_NODE")):
        words += gpus
    if node.cpus:  # --exclusive takes them all for the job, and gives its step one
        words.append(f"--cpus-per-task={node.cpus}")
    return [*words, "--exclusive", f"--time={math.ceil(deadline / 60) + 1}"]
