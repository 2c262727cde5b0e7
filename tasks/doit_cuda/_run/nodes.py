"""Which nodes a fleet has, and how they are reached."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError

from .._core.errors import Error, UsageError
from .._project.settings import Settings

_MOST_NODES = 100_000


class Fleet(NamedTuple):
    nodes: list[str]
    via: str


def in_allocation() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _refuse_vast(pattern: str, label: str) -> None:
    """NodeSet makes every name before it can count them."""
    for name in re.findall(r"(?:[^,!&^\[]|\[[^\]]*\])+", pattern):
        size = 1
        for ranges in re.findall(r"\[([^\]]*)\]", name):
            bounds = re.findall(r"(\d{1,99})(?:-(\d{1,99}))?(?:/(\d{1,99}))?", ranges)
            size *= sum(
                abs(int(last or first) - int(first)) // (int(step or 1) or 1) + 1 for first, last, step in bounds
            )
        if size > _MOST_NODES:
            raise UsageError(f"{label}{pattern} names {size} nodes.", f"Name between 1 and {_MOST_NODES}.")


def expand(pattern: str, label: str = "nodes=") -> list[str]:
    """`label` says where the user wrote it."""
    _refuse_vast(pattern, label)
    try:
        nodes = NodeSet(pattern)
    except (NodeSetException, GroupResolverError, GroupSourceError) as error:
        raise UsageError(f"{label}{pattern} is not a node set: {error}.", "Write it like gpu[001-016,020].") from None
    if not 0 < len(nodes) <= _MOST_NODES:
        raise UsageError(f"{label}{pattern} names {len(nodes)} nodes.", f"Name between 1 and {_MOST_NODES}.")
    if wrong := next((node for node in nodes if not re.fullmatch(r"\w[\w.@:-]*", node, re.ASCII)), None):
        raise UsageError(f"{label}{pattern}: {wrong!r} is not a host name.")
    return list(nodes)


def fleet(settings: Settings) -> Fleet:
    pattern = settings.nodes or os.environ.get("SLURM_JOB_NODELIST")
    if not pattern:
        raise UsageError(
            "doit fleet needs nodes.", "Run `doit fleet nodes='gpu[001-500]'`, or run it in a Slurm allocation."
        )
    nodes = expand(pattern)
    via = settings.via or ("slurm" if in_allocation() else "ssh")
    if via not in ("slurm", "ssh"):
        raise UsageError(f"via={via!r} is not valid.", "Give slurm or ssh.")
    if not shutil.which(program := "srun" if via == "slurm" else "ssh"):
        raise Error(
            f"via={via} needs {program}, which was not found.", "Run this where it is installed, or change via=."
        )
    return Fleet(nodes, via)


def fold(nodes: Iterable[str]) -> str:
    """gpu001, gpu002 and gpu004 as gpu[001-002,004]. Only the last number is folded, as any Slurm reads that."""
    plain, others = NodeSet(fold_axis=[-1], resolver=None), []
    for node in sorted(nodes):
        # Anything else came from a file name, and would be read as node set syntax.
        if re.fullmatch(r"[A-Za-z0-9_.-]+", node) and not re.search(r"\d{10}", node):
            plain.add(node)
        else:
            others.append(node)
    return ",".join(filter(None, [str(plain), *others]))
