"""What changed between two sets of runs, and what is only noise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, median, variance
from typing import NamedTuple

from .._model.catalogue import COLLECTIVES, Link, Test
from .._model.finding import worst
from .._model.measurement import Better, Measurement
from .._model.record import Record
from .terminal import name_extent

#: A change of less than this share is noise: in a steady test, in one that goes both ways, and in any other.
STEADY_NOISE, BOTH_WAYS_NOISE, UNSTEADY_NOISE = 0.03, 0.05, 0.10
#: Where there are repeats, a change must also exceed so many standard errors.
STANDARD_ERRORS = 3


class Change(NamedTuple):
    host: str
    test: str
    link: str
    unit: str
    old: float | None
    new: float | None
    #: "better", "worse", "same", "gone" or "new"; "changed" for a metric that has no better way
    outcome: str
    #: The relative difference that noise could explain.
    noise: float


class Series(NamedTuple):
    """What is compared: one link in one test, or one match of a metric."""

    test: str
    link: str
    unit: str
    meaning: Test


def _link(record: Record, measurement: Measurement) -> str:
    row, column, link = measurement.row, measurement.column, measurement.meaning.link
    if measurement.is_metric:
        return f"{record.benchmark} match {column}"
    if measurement.test in COLLECTIVES:
        return name_extent(measurement)
    if link is Link.PEER:
        return f"GPU {row} and {column}"
    if link is Link.HOST_MEMORY:
        return "host"
    return f"row {row}, GPU {column}" if row else f"GPU {column}"


class Side:
    """The runs on one side of a comparison, by node."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.values: dict[str, dict[Series, list[float]]] = defaultdict(lambda: defaultdict(list))
        #: Of stored runs that a later one has replaced. They only show the noise.
        self.earlier: dict[tuple[str, Series], list[float]] = defaultdict(list)
        self.directions: dict[Series, Better] = {}
        self.drivers: set[str] = set()
        self.hosts: set[str] = set()
        self.verdicts: list[str] = []
        self.problems: list[str] = []
        for record in records:
            if not record.replaced_by:
                self._note(record)
            if record.own_verdict == "unknown":  # a busy GPU or a damaged log is no evidence
                continue
            for each in record.measurements:
                series = Series(each.test, _link(record, each), each.unit, each.meaning)
                values = self.earlier[record.node, series] if record.replaced_by else self.values[record.node][series]
                values.append(each.value)
                self.directions[series] = each.direction

    def _note(self, record: Record) -> None:
        self.verdicts.append(record.verdict)
        self.hosts.add(record.host)
        if record.driver:
            self.drivers.add(record.driver)
        if record.own_verdict == "unknown":
            self.problems.append(f"{record.source}: {record.findings[0].message if record.findings else ''}")

    def pool(self) -> None:
        """Takes all the runs for repeats on one node."""
        pooled: dict[Series, list[float]] = defaultdict(list)
        for links in self.values.values():
            for key, values in links.items():
                pooled[key] += values
        self.values = {min(self.hosts): pooled}

    @property
    def verdict(self) -> str:
        return worst(self.verdicts)


def _median_deviation(values: list[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def _usual_noise(test: Test) -> float:
    if test.shared or test.pageable or test.latency or test.link is Link.HOST_MEMORY:
        return UNSTEADY_NOISE
    return BOTH_WAYS_NOISE if test.both_ways else STEADY_NOISE


def _noise(test: Test, old: list[float], new: list[float], earlier: list[list[float]]) -> float:
    """The relative change that noise could explain."""
    spreads = [variance(values) for values in (old, new) if len(values) > 1]
    # One bad run in the past must not pass for noise.
    spreads += [(1.5 * _median_deviation(values)) ** 2 for values in earlier if len(values) > 2]
    error = (fmean(spreads) * (1 / len(old) + 1 / len(new))) ** 0.5 if spreads else 0
    return float(max(_usual_noise(test), STANDARD_ERRORS * error / (abs(fmean(old)) or 1)))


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
            was = fmean(before[key]) if key in before else None
            now = fmean(after[key]) if key in after else None
            if was is None or now is None:
                yield Change(host, key.test, key.link, key.unit, was, now, "new" if was is None else "gone", 0)
                continue
            earlier = [old.earlier.get((old_host, key), []), new.earlier.get((host, key), [])]
            noise = _noise(key.meaning, before[key], after[key], earlier)
            outcome = "same" if abs(now - was) <= noise * abs(was) else _outcome(new.directions[key], rose=now > was)
            yield Change(host, key.test, key.link, key.unit, was, now, outcome, noise)


def _outcome(better: Better, *, rose: bool) -> str:
    if better == "neither":
        return "changed"
    return "better" if rose == (better == "higher") else "worse"
