"""A second run, to tell a fault from noise."""

from __future__ import annotations

from .._model.record import CERTAIN, Finding, Record
from .like_nodes import ONE_OF_TWO
from .past import MEASURED_AGAIN


def _failures(record: Record) -> list[Finding]:
    return [finding for finding in record.findings if finding.severity == "fail"]


def worth_repeating(record: Record) -> bool:
    """One low sample is often noise. Wrong data and lost hardware never are."""
    return record.verdict == "fail" and all(finding.kind not in CERTAIN for finding in _failures(record))


def _blamed(finding: Finding) -> set[int | str]:
    return {*finding.gpus} or {finding.kind}


def weigh(first: Record, second: Record) -> None:
    """Makes the repeat's verdict stand for both runs: it fails only for what failed twice."""
    blamed = {part for finding in _failures(first) for part in _blamed(finding)}
    for finding in _failures(second):
        if finding.kind not in CERTAIN and blamed.isdisjoint(_blamed(finding)):
            finding.severity = "warn"
            finding.message += f" {ONE_OF_TWO}"
    second.weigh_again()


def conclude(first: Record, second: Record) -> None:
    doubted = f"did not confirm this: {first.findings[0].message}"
    outcome = "confirmed the first" if second.verdict == "fail" else doubted.rstrip(".")
    where = f" ({first.source})" if first.source else ""
    second.add(Finding("note", [], f"A second run {outcome}{where}.", MEASURED_AGAIN))
