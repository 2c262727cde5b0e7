"""A node's own past as its baseline: a link that has sunk, and frequent second tries."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from .._model import kinds
from .._model.finding import Finding, Rule
from .._model.gpu import name_gpus
from .._model.measurement import Measurement
from .._model.record import Record
from .summary import RECENT_RUNS, RunSummary, has_slow_link

LEAST_RUNS = 3
#: A link has sunk if it has lost this share, and this many times what it varies from run to run.
LEAST_DROP, TIMES_THE_NOISE = 0.10, 7
#: A link is held against its best stretch of so many runs, so that a slow decline does not take the reference along.
STRETCH = 5
#: Of the recent runs, so many and such a share passed only when measured again.
LEAST_SECOND_TRIES, SHARE_OF_SECOND_TRIES = 3, 0.10


def findings(record: Record, now: RunSummary, earlier: Sequence[RunSummary]) -> Iterator[Finding]:
    if record.own_verdict == "unknown":
        return
    if not has_slow_link(record):
        yield from _sunk(record, now, [each for each in earlier if each.hardware == now.hardware])
    yield from _second_tries([*earlier, now], now.hardware)


def _second_tries(runs: Sequence[RunSummary], hardware: int) -> Iterator[Finding]:
    # Before the day of the oldest plain pass, keep_days may have left only the runs that had trouble.
    plain_passes = (each for each in runs if each.verdict == "pass" and not each.passed_on_second_try)
    first_day = next((each.time[:10] for each in plain_passes), "")
    recent = [each for each in runs if each.time >= first_day][-RECENT_RUNS:]
    tries = [each for each in recent if each.passed_on_second_try and each.hardware == hardware]
    if len(tries) >= max(LEAST_SECOND_TRIES, SHARE_OF_SECOND_TRIES * len(recent)):
        text = (
            f"{len(tries)} of this node's last {len(recent)} runs failed at first and passed when measured again: "
            f"look for a loose card or cable, or for other work on the node. The latest is {tries[-1].source}."
        )
        yield Finding("warn", [], text, "often needs a second try", rule=Rule.PAST, value=len(tries))


class _Drop(NamedTuple):
    share: float
    cell: Measurement
    best: float
    day: str


def _drop(cell: Measurement, values: Sequence[float], runs: Sequence[RunSummary]) -> _Drop | None:
    if cell.value >= (1 - LEAST_DROP) * max(values):
        return None
    starts = range(max(len(values) - STRETCH + 1, 1))
    best, start = max((median(values[start : start + STRETCH]), start) for start in starts)
    noise = median(abs(second - first) for first, second in pairwise(values))
    if best <= 0 or best - cell.value <= max(LEAST_DROP * best, TIMES_THE_NOISE * noise):
        return None
    return _Drop(1 - cell.value / best, cell, best, runs[start].time[:10])


def _drops(record: Record, now: RunSummary, earlier: Sequence[RunSummary]) -> Iterator[_Drop]:
    for test, cells in record.by_test().items():
        alike = [each for each in earlier if len(each.link_values(test)) == len(cells)]
        if test not in now.links or len(alike) < LEAST_RUNS:
            continue
        by_link = zip(*(each.link_values(test) for each in alike), strict=True)
        for cell, values in zip(cells, by_link, strict=True):
            if drop := _drop(cell, values, alike):
                yield drop


def _sunk(record: Record, now: RunSummary, earlier: Sequence[RunSummary]) -> Iterator[Finding]:
    drops = list(_drops(record, now, earlier))
    if not drops:
        return
    share, cell, best, day = max(drops, key=lambda drop: drop.share)
    ends = [drop.cell.ends.intersection(range(len(record.gpus))) for drop in drops]
    gpus = sorted(set.intersection(*ends) or set.union(*ends))
    subject = name_gpus([record.gpus[index] for index in gpus]) if gpus else "This node"
    others = f"; {len(drops)} figures have dropped" if len(drops) > 1 else ""
    text = (
        f"{subject}: {cell.test} is {cell.value:.1f} {cell.unit}, {share:.0%} below its own {best:.1f} of {day}"
        f"{others}: look for what changed since, such as the driver, the BIOS, the cooling or a cable."
    )
    kind = kinds.SLOWER_THAN_IT_WAS
    yield Finding("warn", gpus, text, kind, cell.test, rule=Rule.PAST, value=cell.value, reference=best)
