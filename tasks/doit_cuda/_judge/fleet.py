"""Like nodes as each other's baseline: finds a node that is evenly slow, or that has lost a GPU."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from statistics import median
from typing import NamedTuple

from .._measure import catalogue
from .._measure.catalogue import Link
from .._measure.gpus import NO_AFFINITY
from .._measure.record import Finding, Measurement, Record

_SLOW = 0.7


def _model(record: Record) -> str:
    return " + ".join(sorted({gpu.name for gpu in record.gpus})) or ("unnamed" if record.gpus else "no GPU")


class _Group(NamedTuple):
    """The figures that like nodes should agree on."""

    model: str
    #: For a peer test, whose speed depends on the board, which the number of GPUs stands for.
    gpus: int
    #: For a metric, whose name means nothing by itself.
    benchmark: str
    test: str
    unit: str


def _is_steady(measurement: Measurement) -> bool:
    """A test that loads one link at a time, or a metric of which more is better."""
    test = measurement.meaning
    if measurement.direction != "higher" or test.shared or test.pageable:
        return False
    return test.link is not Link.HOST or test.plain


def _figures(record: Record) -> dict[_Group, float]:
    figures = {}
    for test, cells in record.by_test().items():
        if _is_steady(first := cells[0]):
            gpus = len(record.gpus) if first.meaning.link is Link.PEER else 0
            group = _Group(_model(record), gpus, record.benchmark if first.is_metric else "", test, first.unit)
            figures[group] = median([cell.value for cell in cells])
    return figures


def _comparable(record: Record) -> bool:
    """Confidential mode is slow by design."""
    return record.verdict != "unknown" and all(finding.kind != "confidential" for finding in record.findings)


def _named(record: Record) -> bool:
    """Logs of v0.10 name no GPU, so nodes that look alike may not be."""
    return bool(record.gpus) and all(gpu.name for gpu in record.gpus)


def _lacked_affinity(record: Record, test: str) -> bool:
    """Its host buffers may have been on a far NUMA node."""
    return catalogue.lookup(test).link is Link.HOST and any(each.kind == NO_AFFINITY for each in record.findings)


class Baseline:
    """`learn` from every record, then `apply` to each. It keeps a few numbers a node, not the records."""

    def __init__(self) -> None:
        self._values: dict[_Group, array[float]] = defaultdict(lambda: array("d"))
        self._counts: dict[str, Counter[int]] = defaultdict(Counter)
        self._seen: set[int] = set()
        self._standards: dict[_Group, tuple[float, float]] = {}

    def learn(self, record: Record) -> None:
        node = record.host if record.node == record.host else record.source
        if not _comparable(record):
            return
        figures = _figures(record)
        # Each node has one voice, however many of its runs there are.
        if (run := hash((node, *figures))) in self._seen:
            return
        for group, value in figures.items():
            self._values[group].append(value)
        if hash(node) not in self._seen:
            self._counts[_model(record)][len(record.gpus)] += 1
        self._seen |= {run, hash(node)}

    def _standard(self, group: _Group) -> tuple[float, float]:
        """What a good node gets, and the share of nodes that are far below it."""
        if group not in self._standards:
            values = sorted(self._values.get(group, ()))
            usual = values[len(values) * 3 // 4] if len(values) > 1 else 0
            slow = sum(value < _SLOW * usual for value in values)
            self._standards[group] = usual, slow / len(values) if slow > 2 else 0
        return self._standards[group]

    def apply(self, record: Record) -> None:
        if not _comparable(record):
            return
        self._missing_gpus(record)
        if any(finding.severity == "fail" and finding.gpus for finding in record.findings):
            return
        for group, value in _figures(record).items():
            usual, slow_share = self._standard(group)
            if usual > 0 and value < _SLOW * usual:
                # A large slow part of the fleet is another kind of server; host memory shares the CPUs with others.
                grave = slow_share < 0.25 and _named(record) and not _lacked_affinity(record, group.test)
                text = f"This node gets {value:.1f} {group.unit} in {group.test}, where like nodes get {usual:.1f}"
                advice = "compare its BIOS settings, PCIe links and memory population with theirs"
                gpus = [gpu.index for gpu in record.gpus]
                record.add(Finding("fail" if grave else "warn", gpus, f"{text}: {advice}.", "slower than like nodes"))
                return

    def _missing_gpus(self, record: Record) -> None:
        counts, own = self._counts.get(_model(record)), len(record.gpus)
        if not counts or not own:
            return
        usual, nodes = max(counts.items(), key=lambda item: (item[1], item[0]))
        if own >= usual:
            return
        # A count that many nodes share is another kind of server, the more so if it is 4 of 8 or the like.
        rare, fraction = counts[own] * 3 <= nodes, usual % own == 0
        if rare or not fraction:
            lost = counts[own] == 1 or (rare and not fraction)
            text = f"This node shows {own} GPUs, where {nodes} like nodes show {usual}"
            advice = "one may have fallen off the bus; check `nvidia-smi -L`, `lspci` and the kernel log for Xid 79"
            record.add(Finding("fail" if lost and _named(record) else "warn", [], f"{text}: {advice}.", "missing GPU"))
