"""The one model of links: hold each link of a class against its references, and blame the fewest parts.

A class is judged by itself, and no slow link excuses another. So the order of the tests does not matter.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from .._model.finding import RANK, Severity
from .._model.output import Matrix
from . import limits
from .limits import Limit, LinkRule

#: The GPUs at a link's ends: one for its link to the host or its memory, two for a pair.
Ends = tuple[int, ...]
Speeds = Mapping[Ends, float]


class Part(Enum):
    """What a slow figure is blamed on, and what to do where the driver's facts name no cause."""

    HOST_LINK = (
        "look at the link's width and generation under load with `nvidia-smi -q`, and for other work on the host"
    )
    MEMORY = "check its clocks, temperature and ECC errors with `nvidia-smi -q`"
    COMPUTE = "check its clocks, power limit and temperature with `nvidia-smi -q`"
    SWITCH = "check `nvidia-smi nvlink -s` and the fabric manager's log"
    MESH = "check `nvidia-smi nvlink -s` against `nvidia-smi topo -m`"
    BRIDGE = "check `nvidia-smi nvlink -s`, and that every bridge is fitted and seated"
    PCIE_PATH = "check the path with `nvidia-smi topo -m`, and whether ACS or the IOMMU sends it through the CPU"

    @property
    def advice(self) -> str:
        return self.value


class LinkClass(NamedTuple):
    """Links that should be equally fast, as one test measured them."""

    rule: LinkRule
    part: Part
    matrix: Matrix
    #: One way, and more is better.
    speeds: Speeds
    #: 0 if it is not known.
    ceiling: float = 0
    #: What the host offers, where that is less than the ceiling. Only a link far below this fails.
    offered: float = 0
    #: Whether the evidence can bear a `fail`, and the same for the ceiling alone. If not, that limit warns.
    convicts: bool = True
    ceiling_convicts: bool = True
    #: A sharper test has been held against the ceiling, so this one need only stay clear of a collapse.
    has_sharper_test: bool = False


class SlowLink(NamedTuple):
    ends: Ends
    severity: Severity
    #: It is slow against its ceiling only, and not against the best link of its class.
    by_ceiling: bool
    speed: float
    reference: float
    rule: LinkRule
    part: Part
    matrix: Matrix

    @property
    def share(self) -> float:
        return self.speed / self.reference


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


def _weight(slow: SlowLink) -> tuple[int, int, bool, float, str]:
    """Sorts the strongest evidence first."""
    rule_order = limits.RULES.index(slow.rule)
    return -RANK[slow.severity], rule_order, slow.by_ceiling, slow.share, slow.matrix.key


def _slow_in_class(links: LinkClass) -> Iterator[SlowLink]:
    rule, speeds = links.rule, links.speeds
    best = max(speeds.values(), default=0)
    like = _thresholds(_least(rule.fail_like, best), _least(rule.warn_like, best), links.convicts)
    share = limits.BESIDE_SHARPER_TEST.value if links.has_sharper_test else 1
    ceiling = _thresholds(
        share * _least(rule.fail_ceiling, links.offered or links.ceiling),
        share * _least(rule.warn_ceiling, links.ceiling),
        links.convicts and links.ceiling_convicts,
    )
    for severity in like:
        least = max(like[severity], ceiling[severity])
        slow: Speeds = {ends: speed for ends, speed in speeds.items() if speed < least}
        if slow and rule is limits.MESH:
            slow = _deepest(slow, links.ceiling)
        for ends, speed in blame(slow, speeds).items():
            by_ceiling = speed >= like[severity]
            reference = links.ceiling if by_ceiling else best
            yield SlowLink(ends, severity, by_ceiling, speed, reference, rule, links.part, links.matrix)


def _least(limit: Limit | None, reference: float) -> float:
    return limit.share * reference if limit else 0


def _thresholds(fail: float, warn: float, convicts: bool) -> dict[Severity, float]:
    return {"fail": fail, "warn": warn} if convicts else {"fail": 0, "warn": max(fail, warn)}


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
