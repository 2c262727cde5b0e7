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
    #: The median of the links' relative changes, or None if that change is a rise from 0.
    relative: float | None
    #: As a change's, of that median.
    outcome: str
    nodes: int


class Outlier(NamedTuple):
    """A node's link that is furthest from what the fleet did, and how many of its links are apart from it."""

    change: Change
    shift: Shift
    distance: float
    links: int = 1


class FleetChanges(NamedTuple):
    shifts: list[Shift]
    outliers: list[Outlier]
    #: For "gone" and "new": the nodes that have links on one side only.
    one_sided: dict[str, set[str]]


def _relative(change: Change, usual_new: float) -> float:
    """A change from 0, as of a count of errors, is measured against the fleet's new figure, or else is 100%."""
    old, new = change.old or 0, change.new or 0
    return (new - old) / abs(old or usual_new or new) if new != old else 0


def _compare_test(links: list[Change]) -> tuple[Shift, list[Outlier]]:
    old, new = median(each.old or 0 for each in links), median(each.new or 0 for each in links)
    links = sorted(links, key=lambda each: _relative(each, new))
    relatives = [_relative(each, new) for each in links]
    middle, usual = links[len(links) // 2], relatives[len(links) // 2]
    is_from_zero = bool(middle.new and not middle.old)
    nodes = len({each.host for each in links})
    shift = Shift(middle.test, middle.unit, old, new, None if is_from_zero else usual, middle.outcome, nodes)
    # Among thousands of links some exceed the noise of one, so their own spread counts too.
    spread = relatives[len(links) * 3 // 4] - relatives[len(links) // 4]
    least_distance = 5 * spread if len(links) >= 8 else 0
    candidates = (Outlier(each, shift, abs(relative - usual)) for each, relative in zip(links, relatives, strict=True))
    return shift, [each for each in candidates if each.distance > max(each.change.noise, least_distance)]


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
    for links in tests.values():
        shift, outliers = _compare_test(links)
        shifts.append(shift)
        for each in outliers:
            apart[each.change.host].append(each)
    by_distance = attrgetter("distance")
    furthest = [max(own, key=by_distance)._replace(links=len(own)) for own in apart.values()]
    return FleetChanges(shifts, sorted(furthest, key=by_distance, reverse=True), one_sided)
