"""A run that leaves out the test or the GPUs of an earlier failure does not clear it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._model.catalogue import test_of
from .._model.record import Finding, Record
from .past import NOT_RETESTED, RECENT_RUNS, Entry, before
from .policy import Policy


def apply(record: Record, now: Entry, past: Iterable[Entry], policy: Policy) -> None:
    """For a new run only. Later, keep_days may have removed the pass that cleared a failure."""
    if record.verdict not in ("pass", "warn"):
        return
    earlier = before(now, past)[-RECENT_RUNS:]
    since = [now]
    for run in reversed([each for each in earlier if each.verdict != "unknown"]):
        if run.verdict == "pass":
            return
        for kind, tests in run.to_retest.items():
            if (left := _not_repeated(tests, run, since)) and not policy.waives(record.node, kind):
                record.add(_finding(run, kind, left, now))
                return
        since.append(run)


def _sees_the_gpus(retest: Entry, failure: Entry) -> bool:
    """Where none is hidden, their number will do, as a repair may change an address."""
    seen, failed = retest.addresses.split(), failure.addresses.split()
    return set(seen) >= set(failed) if retest.hides_gpus else len(seen) >= len(failed)


def _not_repeated(tests: Sequence[str], failure: Entry, since: Sequence[Entry]) -> list[str]:
    retests = [each for each in since if _sees_the_gpus(each, failure)]
    repeated = {test_of(name) for each in retests for name in (*each.weakest, *each.unmeasured)}
    return [] if "all" in repeated else [test for test in tests if test not in repeated]


def _finding(failure: Entry, kind: str, tests: Sequence[str], now: Entry) -> Finding:
    more = f" and {len(tests) - 3} more" if len(tests) > 3 else ""
    gpus = "" if _sees_the_gpus(now, failure) else " on the same GPUs"
    text = f"The run of {failure.time} failed: {kind} ({failure.source})."
    advice = f"No run since has measured {', '.join(tests[:3])}{more}{gpus}: repeat that run to clear this."
    return Finding("warn", [], f"{text} {advice}", NOT_RETESTED)
