"""Two fleets compared: how each test moved as a whole, and the nodes that moved otherwise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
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


class Odd(NamedTuple):
    """A node's link that is furthest from what the fleet did, and how many of its links are apart from it."""

    change: Change
    usual: float
    links: int


class Differences(NamedTuple):
    shifts: list[Shift]
    odd: list[Odd]
    #: For "gone" and "new": the nodes that have links on one side only.
    one_sided: dict[str, set[str]]


def _relative(change: Change) -> float:
    return ((change.new or 0) - change.old) / abs(change.old) if change.old else 0


def differences(changes: Iterable[Change]) -> Differences:
    tests: dict[tuple[str, str], list[Change]] = defaultdict(list)
    one_sided: dict[str, set[str]] = defaultdict(set)
    for change in changes:
        if change.old is None or change.new is None:
            one_sided[change.outcome].add(change.host)
        else:
            tests[change.test, change.unit].append(change)
    shifts = []
    apart: dict[str, list[tuple[float, float, Change]]] = defaultdict(list)
    for (test, unit), links in tests.items():
        links.sort(key=_relative)
        middle = links[len(links) // 2]
        usual = _relative(middle)
        old, new = median(each.old or 0 for each in links), median(each.new or 0 for each in links)
        shifts.append(Shift(test, unit, old, new, usual, middle.outcome, len({each.host for each in links})))
        # Among thousands of links some exceed the noise of one, so their own spread counts too.
        spread = _relative(links[len(links) * 3 // 4]) - _relative(links[len(links) // 4])
        for each in links:
            if (distance := abs(_relative(each) - usual)) > max(each.noise, 5 * spread if len(links) >= 8 else 0):
                apart[each.host].append((distance, usual, each))
    furthest = sorted(((*max(found, key=lambda each: each[0]), len(found)) for found in apart.values()), reverse=True)
    return Differences(shifts, [Odd(change, usual, count) for _, usual, change, count in furthest], one_sided)
