"""Each node's runs of each check, thinned to as many as its later runs need."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from .._judge.like_nodes import Profile, profile
from .._judge.summary import RECENT_RUNS, RunSummary, summarise
from .._model.record import Key, Record, timestamp
from . import run_files

#: Before a node's recent runs, the first run of each of so many days is kept.
DAYS = 180
#: A node's runs are thinned whenever there are so many.
_MOST_RUNS = 400


def summarise_stored(record: Record, file: str, number: int = 0) -> RunSummary:
    """`number` is the record's place in its file."""
    ours = run_files.parse(file)
    summary = summarise(record, is_repeat=ours is not None and run_files.AGAIN in ours.ending)
    summary.file, summary.number = file, number
    summary.run = f"{ours.stem.rpartition('/')[2]} {number}" if ours else f"{file} {number:09}"
    return summary


def by_key(runs: Iterable[RunSummary]) -> dict[Key, list[RunSummary]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.key].append(run)
    return grouped


def thinned(runs: Iterable[RunSummary]) -> list[RunSummary]:
    """One node's runs of one check, oldest first, each by its final record."""
    final = {each.run: each for each in sorted(runs, key=lambda each: len(each.file))}
    ordered = sorted(final.values(), key=attrgetter("order"))
    if len(ordered) <= RECENT_RUNS:
        return ordered
    recent = max(RECENT_RUNS, len(latest(ordered)))
    oldest_day = str(datetime.date.fromisoformat(ordered[-1].time[:10]) - datetime.timedelta(DAYS))
    daily: dict[str, RunSummary] = {}
    for each in ordered[:-recent]:
        if each.time >= oldest_day and each.verdict != "unknown":
            daily.setdefault(each.time[:10], each)
    return [*daily.values(), *ordered[-recent:]]


def latest(runs: Sequence[RunSummary]) -> list[RunSummary]:
    """The runs that count for the node now. A run that a wrong clock dated ahead replaces none that is not."""
    now = timestamp()
    if runs and runs[-1].time > now:
        return [*_last_batch([each for each in runs if each.time <= now]), *_last_batch(runs)]
    return _last_batch(runs)


def _last_batch(runs: Sequence[RunSummary]) -> list[RunSummary]:
    if runs and runs[-1].batch:
        return [each for each in runs if each.batch == runs[-1].batch]
    return list(runs[-1:])


def before(now: RunSummary, runs: Iterable[RunSummary]) -> list[RunSummary]:
    return [each for each in runs if each.order < now.order and each.run != now.run]


class History:
    """Gathers stored records, in any order."""

    def __init__(self, runs: Iterable[RunSummary] = (), profiles: Mapping[Key, Profile | None] = {}) -> None:
        self._runs = by_key(runs)
        self._newest_judged = {
            key: max((each.order for each in own if each.verdict != "unknown"), default=("", ""))
            for key, own in self._runs.items()
        }
        #: Of each node's newest run that could be judged.
        self.profiles = dict(profiles)

    def add(self, record: Record, file: str, number: int) -> None:
        run = summarise_stored(record, file, number)
        key = run.key
        self._runs[key].append(run)
        if record.own_verdict != "unknown" and run.order >= self._newest_judged.get(key, run.order):
            self._newest_judged[key], self.profiles[key] = run.order, profile(record)
        if len(self._runs[key]) % _MOST_RUNS == 0:
            self._runs[key] = thinned(self._runs[key])

    def pasts(self) -> dict[Key, list[RunSummary]]:
        return {key: thinned(runs) for key, runs in self._runs.items()}
