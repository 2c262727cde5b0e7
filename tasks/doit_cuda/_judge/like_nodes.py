"""Like nodes as each other's baseline: finds a node that is evenly slow, has lost a GPU, or has odd firmware."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter
from statistics import median
from typing import NamedTuple

import msgspec

from .._model import catalogue
from .._model.catalogue import Link
from .._model.machine import NO_AFFINITY
from .._model.record import RANK, Finding, Measurement, Record
from . import gpu_models

SLOWER, MISSING = "slower than like nodes", "missing GPU"
ONE_OF_TWO = "This showed in only one of two runs."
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
_VALUE = attrgetter("value")


class Group(NamedTuple):
    """The figures that like nodes should agree on."""

    #: For a peer test, whose speed depends on the board, which the number of GPUs stands for.
    gpus: int
    test: str
    unit: str


class Voice(msgspec.Struct, array_like=True):
    """What one run says of its kind of node."""

    node: str
    #: The GPUs' model, the check, and the command of a user's benchmark.
    like: tuple[str, str, str]
    gpus: int
    figures: list[tuple[Group, float]]
    driver: str
    vbios: str


def is_steady(measurement: Measurement) -> bool:
    """A test that loads one link at a time, or a metric of which more is better."""
    test = measurement.meaning
    if measurement.direction != "higher" or test.shared or test.pageable:
        return False
    return test.link is not Link.HOST or test.plain


def voice(record: Record) -> Voice | None:
    """None for a run that cannot be compared. Confidential mode is slow by design, and a vGPU shares its card."""
    is_shared = any(gpu_models.lookup(gpu.name).vgpu for gpu in record.gpus[:1])
    if record.verdict == "unknown" or record.has("confidential") or is_shared:
        return None
    figures = []
    for test, cells in record.by_test().items():
        if is_steady(first := cells[0]):
            group = Group(len(record.gpus) if first.meaning.link is Link.PEER else 0, test, first.unit)
            figures.append((group, median(map(_VALUE, cells))))
    model = " + ".join(sorted({gpu.name for gpu in record.gpus})) or ("unnamed" if record.gpus else "no GPU")
    return Voice(
        node=record.host if record.node == record.host else record.source,
        like=(model, record.benchmark, str(record.settings.get("command", ""))),
        gpus=record.gpus_present,
        figures=figures,
        driver=record.driver,
        vbios=" and ".join(sorted({gpu.vbios for gpu in record.gpus} - {""})),
    )


def has_slow_link(record: Record) -> bool:
    """Then it is slower than its like and than it was, which need not be said."""
    failures = [each for each in record.findings if each.own_severity == "fail" and each.kind != SLOWER]
    return any(each.test or each.kind.startswith("slow") for each in failures)


def _named(record: Record) -> bool:
    """Logs of v0.10 name no GPU, so nodes that look alike may not be."""
    return bool(record.gpus) and all(gpu.name for gpu in record.gpus)


class _Standard(NamedTuple):
    """What a good node gets, and the figures below which one warns and fails."""

    usual: float
    warns: float
    fails: float


def _standard(values: list[float]) -> _Standard:
    if len(values) < 2:
        return _Standard(0, 0, 0)
    lower, middle, upper = values[len(values) // 4], median(values), values[len(values) * 3 // 4]
    slow = sum(value < SLOW * upper for value in values)
    if slow > 2 and slow * 4 >= len(values):  # so large a part of the fleet is another kind of server
        return _Standard(upper, SLOW * upper, 0)
    fence = lower - RANGES * (upper - lower) if len(values) >= MANY else 0
    return _Standard(upper, *(max(SLOW * upper, min(fence, share * middle)) for share in (WARNS, FAILS)))


class _Like:
    """The nodes of one kind. It keeps a few numbers a node, not the records."""

    def __init__(self) -> None:
        self.values: dict[Group, array[float]] = defaultdict(lambda: array("d"))
        self.counts: Counter[int] = Counter()
        self.versions: dict[str, Counter[str]] = {"driver": Counter(), "VBIOS": Counter()}
        self._standards: dict[Group, _Standard] = {}

    def standard(self, group: Group) -> _Standard:
        if group not in self._standards:
            self._standards[group] = _standard(sorted(self.values.get(group, ())))
        return self._standards[group]


class Baseline:
    """`learn` from every run, then `apply` to each. A finding that a record has already is not given again."""

    def __init__(self, voices: Iterable[Voice | None] = ()) -> None:
        self._likes: dict[tuple[str, str, str], _Like] = defaultdict(_Like)
        self._seen: set[int] = set()
        for each in voices:
            self.learn(each)

    def learn(self, said: Voice | None) -> None:
        # Each node has one voice, however many of its runs there are.
        if not said or (run := hash((said.node, said.like, *(group for group, _ in said.figures), None))) in self._seen:
            return
        like = self._likes[said.like]
        for group, value in said.figures:
            like.values[group].append(value)
        if (node := hash((said.node, said.like))) not in self._seen:
            like.counts[said.gpus] += 1
            like.versions["driver"][said.driver] += bool(said.driver)
            like.versions["VBIOS"][said.vbios] += bool(said.vbios)
        self._seen |= {run, node}

    def apply(self, record: Record, said: Voice | None = None) -> None:
        """`said` is the record's voice, if that is at hand."""
        if not (said := said or voice(record)) or not (like := self._likes.get(said.like)):
            return
        found = [_missing_gpus(record, like), _odd(like, "driver", said.driver), _odd(like, "VBIOS", said.vbios)]
        if not has_slow_link(record):
            found.append(_slower(record, said, like))
        new = {each.kind: each for each in found if each}
        kept = [each for each in record.findings if not _is_outdated(each, new.get(each.kind), said, like)]
        if len(kept) < len(record.findings):
            record.findings = kept
            record.weigh_again()
        stated = {each.kind for each in kept if "like nodes" in each.message}
        record.add(*(each for kind, each in new.items() if kind not in stated))


def _is_outdated(stored: Finding, new: Finding | None, said: Voice, like: _Like) -> bool:
    """A finding gives way to a graver one, and a version stops being odd once most nodes have it."""
    if new and "like nodes" in stored.message and ONE_OF_TWO not in stored.message:
        return RANK[new.severity] > RANK[stored.own_severity]
    for what, own in (("driver", said.driver), ("VBIOS", said.vbios)):
        if stored.kind == f"odd {what}":
            return like.versions[what][own] * 2 > max(like.versions[what].total(), 2)
    return False


def _slower(record: Record, said: Voice, like: _Like) -> Finding | None:
    findings = []
    for group, value in said.figures:
        usual, warns, fails = like.standard(group)
        if usual > 0 and value < warns:
            # Host memory shares the CPUs with others, and without affinity, buffers may be on a far NUMA node.
            may_be_far = catalogue.lookup(group.test).link is Link.HOST and record.has(NO_AFFINITY)
            grave = value < fails and _named(record) and not may_be_far
            text = f"This node gets {value:.1f} {group.unit} in {group.test}, where like nodes get {usual:.1f}"
            text += ": compare its BIOS settings, PCIe links and memory population with theirs."
            gpus = [gpu.index for gpu in record.gpus]
            findings.append(Finding("fail" if grave else "warn", gpus, text, SLOWER, group.test))
    return max(findings, key=lambda each: each.severity == "fail", default=None)


def _missing_gpus(record: Record, like: _Like) -> Finding | None:
    own = record.gpus_present
    usual, nodes = max(like.counts.items(), key=lambda item: (item[1], item[0]))
    if not 0 < own < usual:
        return None
    # A count that many nodes share is another kind of server, the more so if it is 4 of 8 or the like.
    rare, fraction = like.counts[own] * 3 <= nodes, usual % own == 0
    if fraction and not rare:
        return None
    is_most = nodes * 2 >= like.counts.total()
    lost = is_most and (not fraction or own == usual - 1) and (like.counts[own] <= 1 or rare)
    text = f"This node shows {own} GPUs, where {nodes} like nodes show {usual}"
    advice = "one may have fallen off the bus; check `nvidia-smi -L`, `lspci` and the kernel log for Xid 79"
    return Finding("fail" if lost and _named(record) else "warn", [], f"{text}: {advice}.", MISSING)


def _odd(like: _Like, what: str, own: str) -> Finding | None:
    versions = like.versions[what]
    usual, nodes = max(versions.items(), key=lambda item: (item[1], item[0]))
    # A fleet in which most have no one version has no odd one.
    if not own or own == usual or nodes < ODD * max(versions[own], 1) or nodes * 2 <= versions.total():
        return None
    text = f"This node has {what} {own}, where {nodes} like nodes have {usual}: bring it in line, or waive this."
    return Finding("warn", [], text, f"odd {what}")
