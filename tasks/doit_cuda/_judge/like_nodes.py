"""Like nodes as each other's baseline: finds a node that is evenly slow, has lost a GPU, or has odd firmware."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

import msgspec

from .._model import catalogue, kinds
from .._model.catalogue import Link
from .._model.finding import Finding, Rule
from .._model.record import Record
from . import gpu_models, like_ports
from .summary import has_slow_link, is_steady

#: Of the upper quartile. Below this, a node is slow in a fleet of any size and spread.
SLOW = 0.7
#: With so many like nodes, their own spread counts: a node stands out this many interquartile ranges below the
#: lower quartile, which is six standard deviations from the mean of a normal fleet.
MANY, RANGES = 5, 4
#: Of the median. However tight the fleet is, a node that stands out warns only below the first, and fails below the
#: second.
WARNS, FAILS = 0.90, 0.82
#: A driver or VBIOS is odd where this many times as many nodes have another.
ODD = 4
_ODD_KINDS = {"driver": kinds.ODD_DRIVER, "VBIOS": kinds.ODD_VBIOS}


class NodeType(NamedTuple):
    """Nodes of one type are like nodes."""

    model: str
    benchmark: str
    #: That of a user's benchmark.
    command: str


class Quantity(NamedTuple):
    """What like nodes should agree on."""

    #: For a peer test, whose speed depends on the board, which the number of GPUs stands for.
    gpus: int
    test: str
    unit: str


class Profile(msgspec.Struct, array_like=True):
    """The few figures of a run by which its node is compared with others."""

    node: str
    type: NodeType
    gpus: int
    medians: list[tuple[Quantity, float]]
    #: By "driver" and "VBIOS".
    versions: dict[str, str]
    #: The rate of each active port, if the ports were checked.
    ports: dict[str, float] | None = None


def profile(record: Record) -> Profile | None:
    """None for a run that cannot be compared. Confidential mode is slow by design, and a vGPU shares its card."""
    if record.pairs:  # the blame for those has held it against the other nodes
        return None
    is_vgpu = record.gpus and gpu_models.lookup(record.gpus[0].name).vgpu
    if record.own_verdict == "unknown" or record.has(kinds.CONFIDENTIAL) or is_vgpu:
        return None
    medians = []
    for test, cells in record.by_test().items():
        if is_steady(cells[0]):
            gpus = len(record.gpus) if cells[0].meaning.link is Link.PEER else 0
            medians.append((Quantity(gpus, test, cells[0].unit), median([cell.value for cell in cells])))
    names = " + ".join(sorted({gpu.name for gpu in record.gpus}))
    model = (names or "unnamed") if record.gpus else "no GPU"
    vbios = " and ".join(sorted({gpu.vbios for gpu in record.gpus if gpu.vbios}))
    return Profile(
        node=record.host if record.node == record.host else record.source,
        type=NodeType(model, record.benchmark, str(record.settings.get("command", ""))),
        gpus=record.gpus_present,
        medians=medians,
        versions={"driver": record.driver, "VBIOS": vbios},
        ports=like_ports.list_active(record),
    )


class _Standard(NamedTuple):
    """What a good node gets, and the figures below which a node warns and fails."""

    usual: float = 0
    warns: float = 0
    fails: float = 0


def _standard(values: list[float]) -> _Standard:
    """`values` are sorted."""
    if len(values) < 2:
        return _Standard()
    lower, middle, upper = values[len(values) // 4], median(values), values[len(values) * 3 // 4]
    slow_in_any_fleet = SLOW * upper
    slow_nodes = sum(value < slow_in_any_fleet for value in values)
    if slow_nodes > 2 and slow_nodes * 4 >= len(values):  # so large a part of the fleet is another kind of server
        return _Standard(upper, warns=slow_in_any_fleet)
    fence = lower - RANGES * (upper - lower) if len(values) >= MANY else 0
    warns, fails = (max(slow_in_any_fleet, min(fence, share * middle)) for share in (WARNS, FAILS))
    return _Standard(upper, warns, fails)


class _Group:
    """The nodes of one type. It keeps a few numbers for each, and not their records."""

    def __init__(self) -> None:
        self.values: dict[Quantity, array[float]] = defaultdict(lambda: array("d"))
        self.gpu_counts: Counter[int] = Counter()
        self.versions: dict[str, Counter[str]] = {what: Counter() for what in _ODD_KINDS}
        self.standards: dict[Quantity, _Standard] = {}
        self.ports = like_ports.LikePorts()


class LikeNodes:
    def __init__(self, profiles: Iterable[Profile | None]) -> None:
        """Each node counts once, however many of its runs there are."""
        self._groups: dict[NodeType, _Group] = defaultdict(_Group)
        # Hashes, as there may be many thousands of nodes.
        runs_seen, nodes_seen = set(), set()
        for each in filter(None, profiles):
            group, node = self._groups[each.type], hash((each.node, each.type))
            run = hash((node, *(quantity for quantity, _ in each.medians)))
            if run not in runs_seen:
                for quantity, value in each.medians:
                    group.values[quantity].append(value)
            if node not in nodes_seen:
                group.gpu_counts[each.gpus] += 1
                if each.ports is not None:
                    group.ports.add(each.ports)
                for what, version in each.versions.items():
                    group.versions[what].update([version] if version else [])
            runs_seen.add(run)
            nodes_seen.add(node)
        for group in self._groups.values():
            group.standards = {quantity: _standard(sorted(values)) for quantity, values in group.values.items()}

    def findings(self, record: Record) -> Iterator[Finding]:
        own = profile(record)
        if not own or own.type not in self._groups:
            return
        group = self._groups[own.type]
        yield from _missing_gpus(record, group)
        for what, version in own.versions.items():
            yield from _odd_version(what, version, group.versions[what])
        if own.ports is not None:
            yield from group.ports.findings(record, own.ports)
        if not has_slow_link(record):
            yield from _slower(record, own, group)

    def withdraw_outdated(self, record: Record) -> Record:
        """A driver, a VBIOS or a port stops being odd once most nodes have it."""
        own = profile(record) if any(map(record.has, (*_ODD_KINDS.values(), kinds.ODD_PORT))) else None
        if not own or own.type not in self._groups:
            return record
        if own.ports is not None:
            record = self._groups[own.type].ports.excuse(record, own.ports)
        outdated = set()
        for what, version in own.versions.items():
            counts = self._groups[own.type].versions[what]
            if counts[version] * 2 > max(counts.total(), 2):
                outdated.add(_ODD_KINDS[what])
        return record.with_findings(each for each in record.findings if each.kind not in outdated)


def _names_its_gpus(record: Record) -> bool:
    """Logs of v0.10 name no GPU, so nodes that look alike may not be."""
    return bool(record.gpus) and all(gpu.name for gpu in record.gpus)


def _slower(record: Record, own: Profile, group: _Group) -> list[Finding]:
    """The gravest finding, if there is one."""
    findings = []
    for quantity, value in own.medians:
        usual, warns, fails = group.standards.get(quantity, _Standard())
        if usual <= 0 or value >= warns:
            continue
        # Without affinity, the host's buffers may be on a far NUMA node.
        may_be_far = catalogue.lookup(quantity.test).link is Link.HOST and record.has(kinds.NO_AFFINITY)
        is_grave = value < fails and _names_its_gpus(record) and not may_be_far
        text = (
            f"This node gets {value:.1f} {quantity.unit} in {quantity.test}, where like nodes get {usual:.1f}: "
            "compare its BIOS settings, PCIe links and memory population with theirs."
        )
        finding = Finding(
            "fail" if is_grave else "warn",
            [gpu.index for gpu in record.gpus],
            text,
            kinds.SLOWER_THAN_LIKE_NODES,
            quantity.test,
            rule=Rule.LIKE_NODES,
            value=value,
            reference=usual,
        )
        findings.append(finding)
    return sorted(findings, key=lambda each: each.severity != "fail")[:1]


def _missing_gpus(record: Record, group: _Group) -> Iterator[Finding]:
    own, counts = record.gpus_present, group.gpu_counts
    usual = max(counts, key=lambda count: (counts[count], count))
    if not 0 < own < usual:
        return
    # A count that many nodes share is another kind of server, the more so if it is 4 of 8 or the like.
    is_rare, is_fraction = counts[own] * 3 <= counts[usual], usual % own == 0
    if is_fraction and not is_rare:
        return
    most_agree = counts[usual] * 2 >= counts.total()
    is_lost = most_agree and (not is_fraction or own == usual - 1) and (counts[own] <= 1 or is_rare)
    text = (
        f"This node shows {own} GPUs, where {counts[usual]} like nodes show {usual}: "
        "a GPU may have fallen off the bus; check `nvidia-smi -L`, `lspci` and the kernel log for Xid 79."
    )
    is_grave = is_lost and _names_its_gpus(record)
    yield Finding(
        "fail" if is_grave else "warn", [], text, kinds.MISSING_GPU, rule=Rule.LIKE_NODES, value=own, reference=usual
    )


def _odd_version(what: str, own: str, counts: Counter[str]) -> Iterator[Finding]:
    usual = max(counts, key=lambda version: (counts[version], version), default=own)
    most_agree = counts[usual] * 2 > counts.total()
    if own and own != usual and most_agree and counts[usual] >= ODD * max(counts[own], 1):
        text = (
            f"This node has {what} {own}, where {counts[usual]} like nodes have {usual}: "
            "install the same version, or add a waiver."
        )
        yield Finding("warn", [], text, _ODD_KINDS[what], rule=Rule.LIKE_NODES)
