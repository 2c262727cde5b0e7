"""Node sets such as gpu[001-500]. ClusterShell is slow to load, so each function imports it."""

import re
from collections.abc import Iterable

from .errors import UsageError

_MOST_NODES = 100_000


def _count_nodes(name: str) -> int:
    """Counts the nodes that a name with ranges stands for. NodeSet would make every name before counting."""
    size = 1
    for ranges in re.findall(r"\[([^\]]*)\]", name):
        numbers = 0
        for first, last, step in re.findall(r"(\d{1,99})(?:-(\d{1,99}))?(?:/(\d{1,99}))?", ranges):
            numbers += abs(int(last or first) - int(first)) // max(int(step or 1), 1) + 1
        size *= numbers
    return size


def expand(pattern: str, label: str = "nodes=") -> list[str]:
    """Returns the names in a node set. `label` says where the user wrote the pattern."""
    from ClusterShell.NodeSet import NodeSet, NodeSetException
    from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError

    def wrong_size(size: int) -> UsageError:
        return UsageError(f"{label}{pattern} names {size} nodes.", f"Name between 1 and {_MOST_NODES}.")

    names = re.findall(r"(?:[^,!&^\[]|\[[^\]]*\])+", pattern)
    largest = max(map(_count_nodes, names), default=0)
    if largest > _MOST_NODES:
        raise wrong_size(largest)
    try:
        nodes = NodeSet(pattern)
    except (NodeSetException, GroupResolverError, GroupSourceError) as error:
        raise UsageError(f"{label}{pattern} is not a node set: {error}.", "Write it like gpu[001-016,020].") from None
    if not 0 < len(nodes) <= _MOST_NODES:
        raise wrong_size(len(nodes))
    invalid = [node for node in nodes if not re.fullmatch(r"\w[\w.@:-]*", node, re.ASCII)]
    if invalid:
        raise UsageError(f"{label}{pattern}: {invalid[0]!r} is not a host name.")
    return list(nodes)


def fold(nodes: Iterable[str]) -> str:
    """Writes gpu001, gpu002 and gpu004 as gpu[001-002,004]. Only the last number is folded, which any Slurm reads."""
    from ClusterShell.NodeSet import NodeSet

    plain = NodeSet(fold_axis=[-1], resolver=None)
    others = []
    for node in sorted(nodes):
        # Anything else came from a file name, and would be read as node set syntax.
        if re.fullmatch(r"[A-Za-z0-9_.-]+", node) and not re.search(r"\d{10}", node):
            plain.add(node)
        else:
            others.append(node)
    return ",".join(filter(None, [str(plain), *others]))
