"""Reaches a node through the `srun` that gets all of its CPUs and GPUs."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._core import node_sets, process
from ..._core.process import Result
from ..._model import kinds
from ..._project.settings import Settings
from ..launcher import Access, Launcher

#: The other variables of an allocation describe the job's own tasks, and `srun` would shape our step after them.
_KEPT = re.compile(r"SLURM_(CONF|CONF_SERVER|JWT|JOB_?ID|CLUSTERS|CLUSTER_NAME|WORKING_CLUSTER)")
_INHERITED = re.compile(r"(SLURM|SRUN)_.*|CUDA_VISIBLE_DEVICES")
_SECONDS_TO_ANSWER = 30
#: `srun --immediate` says this when it gives up, also of a node that is down.
_NOT_AT_ONCE = b"Requested nodes are busy"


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
    #: It is up, and runs a job.
    is_busy: bool = False


def in_allocation() -> bool:
    return "SLURM_JOB_ID" in os.environ


class Slurm(Launcher):
    name, program = "slurm", "srun"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._nodes: dict[str, Node] = {}

    def survey(self, nodes: Sequence[str]) -> Mapping[str, Access]:
        only = nodes if len(nodes) == 1 else ()
        found = read_nodes(_scontrol("show", "node", *only))
        if in_allocation():
            found = read_job(_scontrol("--details", "show", "job", os.environ["SLURM_JOB_ID"]), found)
        self._nodes |= found
        return {name: _access(node) for name, node in found.items()}

    def wrap(self, node: str, command: Sequence[str], *, timeout: float, deadline: float) -> list[str]:
        """A job or step for each node, so that a node that is down or busy holds up no other."""
        known = self._nodes.get(node, Node())
        srun = ["srun", "--nodes=1", "--ntasks=1", f"--nodelist={node}", "--job-name=doit-cuda", "--quiet", "--chdir=/"]
        srun += ["--cpu-bind=none", f"--immediate={math.ceil(min(timeout, 30))}"]
        srun.append("--export=ALL")  # after `sbatch --export=NONE`, a step would have no PATH
        gpus = []
        if known.gpus:
            gpus.append(f"--gres=gpu:{known.gpus}" if known.by_node else f"--gpus={known.gpus}")
        if in_allocation():
            unset = [
                f"--unset={each}" for each in os.environ if _INHERITED.fullmatch(each) and not _KEPT.fullmatch(each)
            ]
            return ["env", *unset, *srun, *gpus, "--overlap", "--whole", *command]
        if not any(os.environ.get(name) for name in ("SLURM_GRES", "SLURM_GPUS", "SLURM_GPUS_PER_NODE")):
            srun += gpus
        if known.cpus:  # --exclusive takes them all for the job, and gives its step one
            srun.append(f"--cpus-per-task={known.cpus}")
        if not any(name.startswith("SLURM_MEM_PER_") for name in os.environ):
            srun.append("--mem=0")  # all of it; the site's DefMemPerCPU for every CPU may be more than there is
        return [*srun, "--exclusive", f"--time={math.ceil(deadline / 60) + 1}", *command]

    def explain(self, node: str, result: Result) -> Access | None:
        access = super().explain(node, result)
        known = self._nodes.get(node, Node())
        if known.is_busy and not known.drained and _NOT_AT_ONCE in result.stderr:
            return Access("Other jobs hold this node. Wait for them, or use via=ssh benchmark=health.", kind=kinds.BUSY)
        return access


def _access(node: Node) -> Access:
    drained = (
        f"Slurm has drained this node ({node.drained}). To measure it while drained, add via=ssh."
        if node.drained
        else ""
    )
    advice = "give the job all of them, as with `--exclusive --gpus-per-node`, or run outside an allocation"
    return Access(drained, node.gpus, node.all_gpus, advice)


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
        drained = ""
        if "DRAIN" in _value("State", block):
            reason = re.search(r"^\s*Reason=(.*)", block, re.MULTILINE)
            drained = reason[1] if reason else "no reason was given"
        gpus = _gpus(_value("Gres", block))
        cpus = int(_value("CPUEfctv", block) or _value("CPUTot", block) or 0)
        state = set(_value("State", block).split("+"))
        is_busy = not state.isdisjoint({"ALLOCATED", "MIXED", "COMPLETING"}) and "NOT_RESPONDING" not in state
        nodes[_value("NodeName", block)] = Node(cpus, gpus, gpus, drained, is_busy=is_busy)
    return nodes


def read_job(text: str, nodes: dict[str, Node]) -> dict[str, Node]:
    """From `scontrol --details show job`: its share of each node. A draining node still runs a job's steps."""
    shares = {}
    for line in re.findall(r"^\s*Nodes=\S+ CPU_IDs=.*", text, re.MULTILINE):
        for name in node_sets.expand(_value("Nodes", line)):
            all_gpus = nodes.get(name, Node()).all_gpus
            shares[name] = Node(0, _gpus(_value("GRES", line)), all_gpus, by_node="gpu" in _value("TresPerNode", text))
    return shares
