"""Two fleets compared: how each test moved as a whole, and the nodes that moved otherwise."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from .changes import Change


class Shift(NamedTuple):
    """One test, over the links that both sides measured."""

    test: str
    unit: str
    old: float
    new: float
    #: The median of the links' relative changes.
    relative: float
    #: As a change's, of that median.
    outcome: str
    nodes: int


class Outlier(NamedTuple):
    """A node's link that is furthest from what the fleet did, and how many of its links are apart from it."""

    change: Change
    usual: float
    links: int

    @property
    def distance(self) -> float:
        return abs(_relative(self.change) - self.usual)


class FleetChanges(NamedTuple):
    shifts: list[Shift]
    outliers: list[Outlier]
    #: For "gone" and "new": the nodes that have links on one side only.
    one_sided: dict[str, set[str]]


def _relative(change: Change) -> float:
    """A change from 0, as of a count of errors, is taken as 100%."""
    old, new = change.old or 0, change.new or 0
    return (new - old) / abs(old or new) if new != old else 0


def fleet_changes(changes: Iterable[Change]) -> FleetChanges:
    tests: dict[tuple[str, str], list[Change]] = defaultdict(list)
    one_sided: dict[str, set[str]] = defaultdict(set)
    for change in changes:
        if change.old is None or change.new is None:
            one_sided[change.outcome].add(change.host)
        else:
            tests[change.test, change.unit].append(change)
    shifts = []
    apart: dict[str, list[Outlier]] = defaultdict(list)
    for (test, unit), links in tests.items():
        links.sort(key=_relative)
        middle = links[len(links) // 2]
        usual = _relative(middle)
        old, new = median(each.old or 0 for each in links), median(each.new or 0 for each in links)
        shifts.append(Shift(test, unit, old, new, usual, middle.outcome, len({each.host for each in links})))
        # Among thousands of links some exceed the noise of one, so their own spread counts too.
        spread = _relative(links[len(links) * 3 // 4]) - _relative(links[len(links) // 4])
        least_distance = 5 * spread if len(links) >= 8 else 0
        for each in links:
            outlier = Outlier(each, usual, links=1)
            if outlier.distance > max(each.noise, least_distance):
                apart[each.host].append(outlier)
    by_distance = attrgetter("distance")
    furthest = [max(own, key=by_distance)._replace(links=len(own)) for own in apart.values()]
    return FleetChanges(shifts, sorted(furthest, key=by_distance, reverse=True), one_sided)
