"""A second run, to tell a fault from noise."""

from collections.abc import Hashable

from msgspec.structs import replace

from .._model import kinds
from .._model.finding import Finding, Rule, Subject
from .._model.record import Record


def worth_repeating(record: Record) -> bool:
    """One low sample is often noise. Wrong data and lost hardware never are."""
    return record.verdict == "fail" and all(finding.kind not in kinds.CERTAIN for finding in record.failures)


def leaves_failure_standing(repeat: Record) -> bool:
    """A repeat that hangs or crashes is a second sign of trouble. A job that has taken the GPUs meanwhile is none."""
    return repeat.own_verdict == "unknown" and not any(map(repeat.has, kinds.TAKEN_BY_A_JOB))


def _blamed(finding: Finding) -> set[Hashable]:
    if finding.gpus:
        return set(finding.gpus)
    return set(finding.ports) if finding.subject is Subject.PORT else {finding.kind}


def doubt_what_failed_once(second: Record, first: Record) -> Record:
    """The repeat's verdict stands for both runs, so it fails only for the parts that failed twice."""
    blamed_before = {part for finding in first.failures for part in _blamed(finding)}

    def weigh(finding: Finding) -> Finding:
        if finding.severity != "fail" or finding.kind in kinds.CERTAIN or blamed_before & _blamed(finding):
            return finding
        message = f"{finding.message} This showed in only one of two runs."
        return replace(finding, severity="warn", unconfirmed=True, message=message)

    return second.with_findings(map(weigh, second.findings))


def note(second: Record, first: Record) -> Finding:
    if second.verdict == "fail":
        outcome = "confirmed the first"
    else:
        outcome = f"did not confirm this: {first.findings[0].message.rstrip('.')}"
    where = f" ({first.source})" if first.source else ""
    return Finding("note", [], f"A second run {outcome}{where}.", kinds.MEASURED_AGAIN, rule=Rule.FIRST_TRY)
