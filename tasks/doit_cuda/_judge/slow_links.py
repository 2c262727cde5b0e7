"""The one model of links: hold each link of a class against its references, and blame the fewest parts.

A class is judged by itself, and no slow link excuses another. So the order of the tests does not matter.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from .._model.finding import RANK, Severity
from .._model.output import Matrix
from . import limits
from .limits import LinkRule, Part

#: The GPUs at a link's ends: one for its link to the host or its memory, two for a pair.
Ends = tuple[int, ...]
Speeds = Mapping[Ends, float]


class Basis(Enum):
    #: The best link of its class.
    LIKE = auto()
    CEILING = auto()


class LinkClass(NamedTuple):
    """Links that should be equally fast, as one test measured them."""

    rule: LinkRule
    part: Part
    matrix: Matrix
    #: One way, and more is better.
    speeds: Speeds
    #: 0 if it is not known, or if a sharper test has been held against it.
    ceiling: float = 0
    #: What the host offers, where that is less than the ceiling. Only a link far below this fails.
    offered: float = 0
    #: The gravest finding that the evidence can bear, and the same for the ceiling alone.
    gravest: Severity = "fail"
    gravest_by_ceiling: Severity = "fail"


class SlowLink(NamedTuple):
    ends: Ends
    severity: Severity
    basis: Basis
    speed: float
    reference: float
    link_class: LinkClass

    @property
    def part(self) -> Part:
        return self.link_class.part

    @property
    def share(self) -> float:
        return self.speed / self.reference


class _Threshold(NamedTuple):
    severity: Severity
    basis: Basis
    reference: float
    least: float


def _thresholds(links: LinkClass, best: float) -> Iterator[_Threshold]:
    rule = links.rule
    by_ceiling = "warn" if "warn" in (links.gravest, links.gravest_by_ceiling) else links.gravest
    if rule.fail_like:
        yield _Threshold(links.gravest, Basis.LIKE, best, rule.fail_like.share * best)
    if rule.warn_like:
        yield _Threshold("warn", Basis.LIKE, best, rule.warn_like.share * best)
    if rule.fail_ceiling:
        least = rule.fail_ceiling.share * (links.offered or links.ceiling)
        yield _Threshold(by_ceiling, Basis.CEILING, links.ceiling, least)
    if rule.warn_ceiling:
        yield _Threshold("warn", Basis.CEILING, links.ceiling, rule.warn_ceiling.share * links.ceiling)


def find(classes: Iterable[LinkClass], *, lost_access: bool) -> list[SlowLink]:
    """Each slow GPU or pair once for each part, however many tests show it, less those that another explains."""
    found = [slow for links in classes for slow in _slow_in_class(links)]
    gravest: dict[tuple[Part, Ends], SlowLink] = {}
    for slow in sorted(found, key=_weight):
        gravest.setdefault((slow.part, slow.ends), slow)
    failed = [slow for slow in gravest.values() if slow.severity == "fail"]
    convicted = {(slow.part, gpu) for slow in failed for gpu in slow.ends}
    convicted_alone = {(slow.part, slow.ends[0]) for slow in failed if len(slow.ends) == 1}

    def is_explained(slow: SlowLink) -> bool:
        if slow.severity == "fail":
            return len(slow.ends) > 1 and any((slow.part, gpu) in convicted_alone for gpu in slow.ends)
        # A PCIe path ends in two host links, and a bad link makes the healthy pairs around it look odd.
        if slow.part is Part.PCIE_PATH:
            return bool(failed) or lost_access
        return any((slow.part, gpu) in convicted for gpu in slow.ends)

    return sorted((slow for slow in gravest.values() if not is_explained(slow)), key=lambda slow: slow.ends)


def _weight(slow: SlowLink) -> tuple[int, int, int, float, str]:
    """Sorts the strongest evidence first."""
    rule_order = limits.RULES.index(slow.link_class.rule)
    return -RANK[slow.severity], rule_order, slow.basis.value, slow.share, slow.link_class.matrix.key


def _slow_in_class(links: LinkClass) -> Iterator[SlowLink]:
    speeds = links.speeds
    if not speeds:
        return
    slowest = min(speeds.values())
    crossed = [each for each in _thresholds(links, max(speeds.values())) if slowest < each.least]
    for severity in ("fail", "warn"):
        thresholds = [each for each in crossed if each.severity == severity]
        if not thresholds:
            continue
        least = max(each.least for each in thresholds)
        slow: Speeds = {ends: speed for ends, speed in speeds.items() if speed < least}
        if links.rule is limits.MESH:
            slow = _deepest(slow, links.ceiling)
        for ends, speed in blame(slow, speeds).items():
            threshold = next(each for each in thresholds if speed < each.least)
            yield SlowLink(ends, threshold.severity, threshold.basis, speed, threshold.reference, links)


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
