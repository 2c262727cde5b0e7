"""A run that leaves out the test or the GPUs of an earlier failure does not clear that failure."""

from collections.abc import Iterator, Sequence

from .._model import kinds
from .._model.catalogue import test_of
from .._model.finding import Finding, Rule
from .._model.record import Record
from .policy import Policy
from .summary import RECENT_RUNS, RunSummary


def findings(
    record: Record, now: RunSummary, earlier: Sequence[RunSummary], policy: Policy | None
) -> Iterator[Finding]:
    """For the newest failure that still stands, if there is one."""
    if record.verdict not in ("pass", "warn"):
        return
    since = [now]
    for run in reversed(earlier[-RECENT_RUNS:]):
        if run.verdict == "unknown":
            continue
        if run.verdict == "pass":
            return
        for kind, tests in run.to_retest.items():
            left = _not_repeated(tests, run, since)
            if left and not (policy and policy.waives(record.node, kind)):
                yield _finding(run, kind, left, now)
                return
        since.append(run)


def _sees_the_gpus(retest: RunSummary, failure: RunSummary) -> bool:
    """Where no GPU is hidden, their number will do, as a repair may change an address."""
    seen, failed = retest.addresses.split(), failure.addresses.split()
    return set(seen) >= set(failed) if retest.hides_gpus else len(seen) >= len(failed)


def _not_repeated(tests: Sequence[str], failure: RunSummary, since: Sequence[RunSummary]) -> list[str]:
    retests = [each for each in since if _sees_the_gpus(each, failure)]
    repeated = {test_of(name) for each in retests for name in (*each.weakest, *each.unmeasured)}
    return [] if "all" in repeated else [test for test in tests if test not in repeated]


def _finding(failure: RunSummary, kind: str, tests: Sequence[str], now: RunSummary) -> Finding:
    more = f" and {len(tests) - 3} more" if len(tests) > 3 else ""
    gpus = "" if _sees_the_gpus(now, failure) else " on the same GPUs"
    text = (
        f"The run of {failure.time} failed: {kind} ({failure.source}). "
        f"No run since has measured {', '.join(tests[:3])}{more}{gpus}: repeat that run to clear this."
    )
    return Finding("warn", [], text, kinds.NOT_RETESTED, rule=Rule.PAST, seen_in=list(tests[:3]))
