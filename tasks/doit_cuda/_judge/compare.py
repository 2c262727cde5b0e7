"""What changed between two sets of runs, and what is only noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, variance
from typing import NamedTuple

from .._measure import catalogue
from .._measure.catalogue import Link
from .._measure.record import Measurement, Record, worst


class Change(NamedTuple):
    host: str
    test: str
    link: str
    unit: str
    old: float | None
    new: float | None
    #: "better", "worse", "same", "gone" or "new"
    outcome: str
    #: The relative difference that noise could explain.
    noise: float


def _link(measurement: Measurement) -> str:
    row, column = measurement.row, measurement.column
    link = catalogue.lookup(measurement.test).link
    if link is Link.PEER:
        return f"GPU {row} and {column}"
    if link is Link.HOST_MEMORY:
        return "host"
    return f"row {row}, GPU {column}" if row else f"GPU {column}"


class Side:
    """The runs on one side of a comparison, by node."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.values: dict[str, dict[tuple[str, str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
        self.drivers: set[str] = set()
        self.hosts: set[str] = set()
        self.verdicts: list[str] = []
        self.problems: list[str] = []
        for record in records:
            self.verdicts.append(record.verdict)
            self.hosts.add(record.host)
            self.drivers.add(record.driver)
            if record.verdict == "unknown":  # a busy GPU or a damaged log is no evidence
                self.problems.append(f"{record.source}: {record.findings[0].message if record.findings else ''}")
                continue
            for each in record.measurements:
                self.values[record.node][each.test, _link(each), each.unit].append(each.value)

    def pool(self) -> None:
        pooled: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        for links in self.values.values():
            for key, values in links.items():
                pooled[key] += values
        self.values = {min(self.hosts): pooled}

    @property
    def verdict(self) -> str:
        return worst(self.verdicts)


def _noise(test: str, old: list[float], new: list[float]) -> float:
    """Three standard errors where there are repeats, and never less than such a test varies anyway."""
    kind = catalogue.lookup(test)
    unsteady = kind.shared or kind.pageable or kind.latency or kind.link is Link.HOST_MEMORY
    usual = 0.10 if unsteady else 0.05 if kind.both_ways else 0.03
    spreads = [variance(values) for values in (old, new) if len(values) > 1]
    error = (fmean(spreads) * (1 / len(old) + 1 / len(new))) ** 0.5 if spreads else 0
    return float(max(usual, 3 * error / (fmean(old) or 1)))


def changes(old: Side, new: Side) -> Iterator[Change]:
    hosts = [(host, host) for host in sorted({*old.values, *new.values})]
    # One node each, whose name a repair may have changed; or repeats in logs that name no host.
    if len(old.hosts) == len(new.hosts) == 1 and not old.values.keys() & new.values.keys():
        old.pool()
        new.pool()
        hosts = list(zip(old.values, new.values, strict=True))
    for old_host, host in hosts:
        before, after = old.values.get(old_host, {}), new.values.get(host, {})
        for key in {**before, **after}:
            test, link, unit = key
            if key not in before or key not in after:
                means = (fmean(side[key]) if key in side else None for side in (before, after))
                yield Change(host, test, link, unit, next(means), next(means), "gone" if key in before else "new", 0)
                continue
            was, now, noise = fmean(before[key]), fmean(after[key]), _noise(test, before[key], after[key])
            outcome = (
                "same" if abs(now - was) <= noise * was else "better" if (now > was) != (unit == "ns") else "worse"
            )
            yield Change(host, test, link, unit, was, now, outcome, noise)
