"""A node's own past as its baseline: finds a link that has sunk, and a node that often needs a second try."""

from __future__ import annotations

import datetime
import zlib
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import NamedTuple

import msgspec

from .._model.catalogue import Link, test_of
from .._model.machine import NO_AFFINITY
from .._model.record import Finding, Measurement, Record, timestamp, weakest
from .case import named
from .like_nodes import has_slow_link, is_steady

SUNK, FLAPPING, MEASURED_AGAIN = "slower than it was", "often needs a second try", "measured again"
NOT_RETESTED = "failure not retested"
#: A node's past is its newest runs, and before those the first of each day.
RECENT_RUNS, DAYS = 40, 180
LEAST_RUNS = 3
#: A link has sunk if it has lost this share, and this many times what it varies from run to run.
LEAST_DROP, TIMES_THE_NOISE = 0.10, 7
#: Of the recent runs, so many and such a share passed only when measured again.
LEAST_SECOND_TRIES, SHARE_OF_SECOND_TRIES = 3, 0.10
_VALUE = attrgetter("value")
#: A node and a check.
Key = tuple[str, str]


class Entry(msgspec.Struct, array_like=True, gc=False):
    """As much of a record as its node's later runs and charts need."""

    node: str
    check: str
    time: str
    #: The record's file and its place there, and a name that it shares with its repeat.
    file: str
    place: int
    run: str
    source: str
    batch: str
    verdict: str
    #: The kind of its gravest finding, if it did not pass.
    problem: str
    on_second_try: bool
    #: Stands for the GPUs, so that a replaced one starts afresh.
    hardware: int
    #: The GPUs' PCI addresses, with spaces between, and whether the node had more.
    addresses: str
    hides_gpus: bool
    #: The tests that were asked for and have no figures under that name.
    unmeasured: list[str]
    #: By kind of failure, the tests that a later run must repeat to clear it.
    to_retest: dict[str, list[str]]
    #: By test: the weakest figure; and for the tests that are steady, each link's, as an array of floats.
    weakest: dict[str, float]
    links: dict[str, bytes]

    @property
    def key(self) -> Key:
        return self.node, self.check

    @property
    def order(self) -> tuple[str, str]:
        return self.time, self.run


def _followed(record: Record, tests: dict[str, list[Measurement]]) -> Iterator[str]:
    unsure = Link.HOST if record.has(NO_AFFINITY) else None
    for test, cells in tests.items() if record.verdict != "unknown" else ():
        meaning = cells[0].meaning
        if meaning.by_gpu and meaning.part != "total" and meaning.link is not unsure and is_steady(cells[0]):
            yield test


def _unmeasured(record: Record, tests: Collection[str]) -> list[str]:
    asked = record.settings.get("tests")
    return [name for name in map(str, asked) if name not in tests] if isinstance(asked, list | tuple) else []


def _to_retest(record: Record, tests: Iterable[str]) -> dict[str, list[str]]:
    """A failure that names no test may have been brought out by any, also by one that gave no figures."""
    # A user's benchmark has no choice of tests, and its metrics may have been renamed.
    if record.verdict != "fail" or record.has_metrics:
        return {}
    found: dict[str, set[str]] = defaultdict(set)
    for each in record.findings:
        if each.severity == "fail" and each.kind != NOT_RETESTED:
            found[each.kind].update(map(test_of, [each.test] if each.test else tests))
    return {kind: sorted(names) for kind, names in found.items()}


def entry(record: Record, file: str, run: str, place: int = 0, *, is_repeat: bool = False) -> Entry:
    tests = record.by_test()
    unmeasured = _unmeasured(record, tests)
    is_repeat = is_repeat or record.has(MEASURED_AGAIN)
    return Entry(
        *(record.node, record.check, record.time, file, place, run, record.source, record.batch or ""),
        verdict=record.verdict,
        problem=record.findings[0].kind if record.findings and record.verdict != "pass" else "",
        on_second_try=is_repeat and record.verdict in ("pass", "warn"),
        hardware=zlib.crc32(ascii([(gpu.name, gpu.pci, gpu.uuid) for gpu in record.gpus]).encode()),
        addresses=" ".join(gpu.pci or str(gpu.index) for gpu in record.gpus),
        hides_gpus=bool(record.hidden_gpus),
        unmeasured=unmeasured,
        to_retest=_to_retest(record, [*tests, *unmeasured]),
        weakest={test: weakest(cells) for test, cells in tests.items()},
        links={test: array("f", map(_VALUE, tests[test])).tobytes() for test in _followed(record, tests)},
    )


def thinned(entries: Iterable[Entry]) -> list[Entry]:
    """One node's runs of one check, oldest first. Of a run's records, that with the longest name is the last word."""
    runs = {each.run: each for each in sorted(entries, key=lambda each: len(each.file))}
    ordered = sorted(runs.values(), key=attrgetter("order"))
    if len(ordered) <= RECENT_RUNS:
        return ordered
    recent = max(RECENT_RUNS, len(standing(ordered)))
    oldest = str(datetime.date.fromisoformat(ordered[-1].time[:10]) - datetime.timedelta(DAYS))
    daily: dict[str, Entry] = {}
    for each in ordered[:-recent]:
        if each.time >= oldest and each.verdict != "unknown":
            daily.setdefault(each.time[:10], each)
    return [*daily.values(), *ordered[-recent:]]


def standing(past: Sequence[Entry]) -> list[Entry]:
    """The runs that speak for the node now. One that a wrong clock dated ahead replaces none that is not."""
    now = timestamp()
    if past and past[-1].time > now:
        return [*_last_batch([each for each in past if each.time <= now]), *_last_batch(past)]
    return _last_batch(past)


def _last_batch(past: Sequence[Entry]) -> list[Entry]:
    return [each for each in past if each.batch == past[-1].batch] if past and past[-1].batch else list(past[-1:])


def before(now: Entry, past: Iterable[Entry]) -> list[Entry]:
    return [each for each in past if each.order < now.order and each.run != now.run]


def apply(record: Record, now: Entry, past: Iterable[Entry]) -> None:
    earlier = before(now, past)
    if record.verdict == "unknown":
        _recall_failure(record, earlier)
        return
    if not (has_slow_link(record) or record.has(SUNK)):
        _sunk(record, now, [each for each in earlier if each.hardware == now.hardware])
    recent = _unpruned([*earlier, now])[-RECENT_RUNS:]
    tries = [each for each in recent if each.on_second_try and each.hardware == now.hardware]
    if len(tries) >= max(LEAST_SECOND_TRIES, SHARE_OF_SECOND_TRIES * len(recent)) and not record.has(FLAPPING):
        text = f"{len(tries)} of this node's last {len(recent)} runs failed at first and passed when measured again"
        advice = f"look for a loose card or cable, or for other work on the node. The latest is {tries[-1].source}"
        record.add(Finding("warn", [], f"{text}: {advice}.", FLAPPING))


def _unpruned(past: list[Entry]) -> list[Entry]:
    """Before the day of the oldest plain pass, keep_days may have left only the runs that had trouble."""
    first = next((each.time[:10] for each in past if each.verdict == "pass" and not each.on_second_try), "")
    return [each for each in past if each.time >= first]


def _recall_failure(record: Record, earlier: list[Entry]) -> None:
    last = next((each for each in reversed(earlier) if each.verdict != "unknown"), None)
    if last and last.verdict == "fail" and not record.has("failed before"):
        text = f"The last stored run that could be judged, of {last.time}, failed: {last.problem} ({last.source})."
        record.add(Finding("note", [], text, "failed before"))


class _Drop(NamedTuple):
    share: float
    cell: Measurement
    best: float
    when: str


def _drop(cell: Measurement, values: Sequence[float], times: Sequence[str]) -> _Drop | None:
    """Against the link's best stretch of five runs, so that a slow decline does not take the reference with it."""
    starts = range(max(len(values) - 4, 1))
    best, start = max((median(values[start : start + 5]), start) for start in starts)
    noise = median(abs(second - first) for first, second in pairwise(values))
    if best <= 0 or best - cell.value <= max(LEAST_DROP * best, TIMES_THE_NOISE * noise):
        return None
    return _Drop(1 - cell.value / best, cell, best, times[start][:10])


def _sunk(record: Record, now: Entry, earlier: list[Entry]) -> None:
    drops = []
    for test, cells in record.by_test().items():
        alike = [each for each in earlier if test in now.links and len(each.links.get(test, b"")) == 4 * len(cells)]
        if len(alike) < LEAST_RUNS:
            continue
        by_link = zip(*(array("f", each.links[test]) for each in alike), strict=True)
        for cell, values in zip(cells, by_link, strict=True):
            may_have_sunk = cell.value < (1 - LEAST_DROP) * max(values)
            if may_have_sunk and (drop := _drop(cell, values, [each.time for each in alike])):
                drops.append(drop)
    if not drops:
        return
    worst = max(drops, key=attrgetter("share"))
    ends = [_ends(record, drop.cell) for drop in drops]
    gpus = sorted(set.intersection(*ends) or set.union(*ends))
    subject = named([record.gpus[index] for index in gpus]) if gpus else "This node"
    cell, others = worst.cell, f"; {len(drops)} figures have sunk" if len(drops) > 1 else ""
    text = f"{subject}: {cell.test} is {cell.value:.1f} {cell.unit}, {worst.share:.0%} below its own {worst.best:.1f}"
    advice = "look for what changed since, such as the driver, the BIOS, the cooling or a cable"
    record.add(Finding("warn", gpus, f"{text} of {worst.when}{others}: {advice}.", SUNK, cell.test))


def _ends(record: Record, cell: Measurement) -> set[int]:
    ends = {cell.row, cell.column} if cell.meaning.link is Link.PEER else {cell.column}
    return {index for index in ends if 0 <= index < len(record.gpus)}
