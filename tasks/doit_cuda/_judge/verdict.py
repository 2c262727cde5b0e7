"""The one function that gives a verdict: for a live run, a saved log and a stored record alike."""

from collections.abc import Hashable, Iterable, Sequence

from .._model import kinds
from .._model.finding import RANK, Finding
from .._model.observation import Observation
from .._model.record import Record
from . import floors, open_faults, past, repeats, single_run
from .like_nodes import LikeNodes
from .open_faults import NodeFaults
from .policy import Policy
from .summary import RunSummary, summarise


def judge(
    run: Observation | Record,
    *,
    like_nodes: LikeNodes | None = None,
    first_try: Record | None = None,
    earlier: Sequence[RunSummary] = (),
    policy: Policy | None = None,
    faults: NodeFaults | None = None,
) -> Record:
    """Returns a new record, and changes nothing. A record that is judged again gets no finding twice.

    `first_try` is the failed run that this one repeats, and `earlier` are the node's runs before it, oldest first.
    Without `faults`, a stored record keeps what it said of the node's faults.
    """
    record = run if isinstance(run, Record) else single_run.examine(run)
    if record.has(kinds.MEASURED_AGAIN):  # it has been held against its first try
        first_try = None
    if policy:
        record = policy.undo_waivers(record)
        record = _with(record, floors.findings(record, policy.floors))
    if like_nodes:
        record = like_nodes.withdraw_outdated(record)
        record = _with(record, like_nodes.findings(record))
    if first_try:
        record = repeats.doubt_what_failed_once(record, first_try)
    if earlier:
        now = summarise(record, is_repeat=first_try is not None)
        record = _with(record, past.findings(record, now, earlier))
    if faults is not None:
        record = open_faults.apply(record, faults)
    if policy:
        record = policy.withdraw_outdated(record)
        record = _with(record, policy.count_gpus(record))
        record = policy.apply_strict(policy.apply_waivers(record))
    if first_try:
        record = _with(record, [repeats.note(record, first_try)])
    return record


def _with(record: Record, findings: Iterable[Finding]) -> Record:
    """Adds findings. Where the record has made the same point already, the graver of the two counts."""
    new = list(findings)
    if all(each in record.findings for each in new):
        return record
    kept = [old for old in record.findings if not any(_replaces(each, old) for each in new)]
    points_made = {_point(old) for old in kept}
    return record.with_findings([*kept, *(each for each in new if _point(each) not in points_made)])


def _point(finding: Finding) -> Hashable:
    if finding.limit is None:
        return finding.rule, finding.kind
    # Older records kept six digits of a limit.
    return finding.rule, finding.kind, f"{finding.limit:g}", finding.test, *finding.gpus


def _replaces(new: Finding, old: Finding) -> bool:
    """A note is renewed. A problem gives way to a graver one, unless a second run has put it in doubt."""
    if _point(new) != _point(old) or old.unconfirmed:
        return False
    return old.own_severity == "note" or RANK[new.severity] > RANK[old.own_severity]
