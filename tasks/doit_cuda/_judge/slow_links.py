"""The one model of links: hold each link of a class against its references, and blame the fewest parts.

A class is judged by itself, and no fault takes another away. So the order of the tests does not matter.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from .._model.output import Matrix
from .._model.record import RANK, Severity
from . import limits
from .limits import Part, Rule

#: The GPUs at a link's ends: one for its link to the host or its memory, two for a pair.
Ends = tuple[int, ...]
Speeds = Mapping[Ends, float]


class Basis(Enum):
    #: The best link of its class.
    LIKE = auto()
    CEILING = auto()


class LinkClass(NamedTuple):
    """Links that should be equally fast, as one test measured them."""

    rule: Rule
    part: Part
    matrix: Matrix
    #: One way, and more is better.
    speeds: Speeds
    #: 0 if it is not known, or if a sharper test has been held against it.
    ceiling: float = 0
    #: What the host offers, where that is less than the ceiling. Only a link far below this fails.
    offered: float = 0
    #: The gravest finding that the evidence can bear, and the same for the ceiling alone.
    most: Severity = "fail"
    most_by_ceiling: Severity = "fail"


class Fault(NamedTuple):
    ends: Ends
    severity: Severity
    basis: Basis
    speed: float
    reference: float
    links: LinkClass


class _Bar(NamedTuple):
    severity: Severity
    basis: Basis
    reference: float
    least: float


def _bars(links: LinkClass, best: float) -> Iterator[_Bar]:
    rule = links.rule
    by_ceiling = "warn" if "warn" in (links.most, links.most_by_ceiling) else links.most
    if rule.fail_like:
        yield _Bar(links.most, Basis.LIKE, best, rule.fail_like.share * best)
    if rule.warn_like:
        yield _Bar("warn", Basis.LIKE, best, rule.warn_like.share * best)
    if rule.fail_ceiling:
        least = rule.fail_ceiling.share * (links.offered or links.ceiling)
        yield _Bar(by_ceiling, Basis.CEILING, links.ceiling, least)
    if rule.warn_ceiling:
        yield _Bar("warn", Basis.CEILING, links.ceiling, rule.warn_ceiling.share * links.ceiling)


def faults(links: LinkClass) -> list[Fault]:
    if not (speeds := links.speeds):
        return []
    slowest = min(speeds.values())
    crossed = [bar for bar in _bars(links, max(speeds.values())) if slowest < bar.least]
    found = []
    for severity in ("fail", "warn") if crossed else ():
        if bars := [bar for bar in crossed if bar.severity == severity]:
            least = max(bar.least for bar in bars)
            slow = {ends: speed for ends, speed in speeds.items() if speed < least}
            for ends, speed in blame(
                _deepest(slow, links.ceiling) if links.rule is limits.MESH else slow, speeds
            ).items():
                bar = next(bar for bar in bars if speed < bar.least)
                found.append(Fault(ends, bar.severity, bar.basis, speed, bar.reference, links))
    return found


def _deepest(slow: Speeds, ceiling: float) -> Speeds:
    most_lacked = ceiling - min(slow.values())
    return {ends: speed for ends, speed in slow.items() if ceiling - speed >= limits.DEEPEST.value * most_lacked}


def blame(slow: Speeds, among: Collection[Ends]) -> dict[Ends, float]:
    """The fewest GPUs and pairs that explain the slow links, each with the best of those that it explains.

    First the GPUs that have no good link left. Then those at which several of the remaining slow links meet.
    """
    pairs = {ends: speed for ends, speed in slow.items() if len(ends) == 2}
    blamed = {ends: speed for ends, speed in slow.items() if len(ends) != 2}
    if not pairs:
        return blamed
    links_of, slow_of = _count(ends for ends in among if len(ends) == 2), _count(pairs)
    # Where a GPU has one link only, nothing tells which end is at fault.
    culprits = {gpu for gpu, count in slow_of.items() if count == links_of[gpu] > 1}
    left = [ends for ends in pairs if culprits.isdisjoint(ends)]
    left_of = _count(left)
    outdone = {gpu for a, b in left for gpu, other in ((a, b), (b, a)) if left_of[gpu] <= left_of[other]}
    culprits |= left_of.keys() - outdone
    for ends, speed in pairs.items():
        parts: list[Ends] = [(gpu,) for gpu in ends if gpu in culprits]
        for part in parts or [ends]:
            blamed[part] = max(speed, blamed.get(part, 0))
    return blamed


def _count(links: Iterable[Ends]) -> Counter[int]:
    return Counter(gpu for ends in links for gpu in ends)


def gravest(found: Iterable[Fault], *, lost_access: bool) -> list[Fault]:
    """One fault for each GPU or pair and part, however many tests show it, less those that another explains."""
    if not (found := list(found)):
        return []
    order = {id(rule): place for place, rule in enumerate(limits.RULES)}

    def weight(fault: Fault) -> tuple[int, int, int, float, str]:
        share = fault.speed / fault.reference
        return -RANK[fault.severity], order[id(fault.links.rule)], fault.basis.value, share, fault.links.matrix.key

    kept: dict[tuple[Part, Ends], Fault] = {}
    for fault in sorted(found, key=weight):
        kept.setdefault((fault.links.part, fault.ends), fault)
    failed = [fault for fault in kept.values() if fault.severity == "fail"]
    convicted = {(fault.links.part, gpu) for fault in failed for gpu in fault.ends}
    alone = {(fault.links.part, *fault.ends) for fault in failed if len(fault.ends) == 1}

    def is_explained(fault: Fault) -> bool:
        part = fault.links.part
        if fault.severity == "fail":
            return len(fault.ends) > 1 and any((part, gpu) in alone for gpu in fault.ends)
        # A PCIe path ends in two host links, and a bad link makes the healthy pairs around it look odd.
        if part is Part.PCIE_PATH:
            return bool(failed) or lost_access
        return any((part, gpu) in convicted for gpu in fault.ends)

    return sorted((fault for fault in kept.values() if not is_explained(fault)), key=lambda fault: fault.ends)
