"""Puts a node's faults into a record: an open fault fails it, and a failure whose fault has been closed does not."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._model import kinds
from .._model.fault import MOVED, REPLACED, Fault, Nature
from .._model.finding import Finding, Rule
from .._model.record import Record
from .fault_closing import SEVERAL_CHECKS, what_closes
from .fault_opening import faults_in


class NodeFaults(NamedTuple):
    """All of one node's faults, open and closed, oldest first."""

    faults: Sequence[Fault] = ()
    #: Why the store cannot be read.
    problem: str = ""

    @property
    def open(self) -> list[Fault]:
        """Checks that ran at once, or that are of different strengths, may each have opened the same fault."""
        groups: list[list[Fault]] = []
        for fault in (each for each in self.faults if each.is_open):
            group = next((each for each in groups if fault.is_like(each[0]) and fault.nature is each[0].nature), None)
            if group:
                group.append(fault)
            else:
                groups.append([fault])
        return list(map(_as_one, groups))

    def covering(self, found: Fault) -> list[Fault]:
        """The stored faults that stand for what a run found: those that had not been closed before that run."""
        alike = [each for each in self.faults if each.is_like(found) or _may_be_on_any_gpu(each, found)]
        return [each for each in alike if each.is_open or max(each.opened, each.closings[0].as_of) >= found.opened]


def _as_one(faults: Sequence[Fault]) -> Fault:
    """The oldest of like faults, with a retest that closes them all."""
    checks = {each.check for each in faults}
    with_tests = [each.retest for each in faults if len(checks) == 1 or each.check == "nvbandwidth"]
    retest = replace(
        faults[0].retest,
        burn=max(each.retest.burn for each in faults),
        tests=sorted({test for each in with_tests for test in each.tests}),
    )
    return replace(faults[0], retest=retest, check=checks.pop() if len(checks) == 1 else SEVERAL_CHECKS)


def _may_be_on_any_gpu(stored: Fault, found: Fault) -> bool:
    """A record does not say which GPU it has lost, and the stored fault may."""
    return stored.kind == found.kind and not (found.gpu or found.address or found.port)


def describe(fault: Fault) -> str:
    where = f" ({fault.source})" if fault.source else ""
    return f"Open fault of {fault.subject}, found at {fault.opened}{where}: {fault.message} {what_closes(fault)}"


def as_finding(fault: Fault, record: Record | None = None) -> Finding:
    gpus = [gpu.index for gpu in record.gpus if fault.is_on(gpu)] if record else []
    return Finding("fail", gpus, describe(fault), fault.kind, rule=Rule.FAULT, fault=fault.id, card=fault.gpu)


def _as_note(faults: Sequence[Fault]) -> Finding:
    first = faults[0]
    subject = first.subject if len(faults) == 1 else f"each of {len(faults)} {'ports' if first.port else 'GPUs'}"
    closes = what_closes(first if len(faults) == 1 else replace(first, gpu=None))
    text = f"A fault ({first.kind}) of {subject} is open, found at {first.opened}. {closes}"
    return Finding("note", [], text, "open fault", rule=Rule.FAULT, fault=first.id)


def apply(record: Record, node: NodeFaults) -> Record:
    """What the record said of faults when it was stored gives way to what holds now."""
    found = list(faults_in(record))
    findings = [
        _unless_closed(each, [fault for its, fault in found if its is each], node) for each in record.own_findings
    ]
    found_again = {stored.id for its, fault in found if its.is_problem for stored in node.covering(fault)}
    # Where the run's own finding says what is wrong, a note adds only since when, and what closes it.
    shown_already: dict[tuple[str, str], list[Fault]] = defaultdict(list)
    for fault in node.open:
        if fault.id in found_again:
            shown_already[fault.kind, fault.opened].append(fault)
        else:
            findings.append(as_finding(fault, record))
    findings += map(_as_note, shown_already.values())
    if node.problem:
        findings.append(Finding("unknown", [], node.problem, kinds.FAULTS_UNREADABLE, rule=Rule.FAULT))
    return record.with_findings(findings)


def _unless_closed(finding: Finding, found: Sequence[Fault], node: NodeFaults) -> Finding:
    stored = [node.covering(each) for each in found]
    cards = [fault.gpu for faults in stored for fault in faults if fault.is_open]
    if len(cards) == 1 and not finding.gpus:  # so that a waiver can name a GPU that is lost
        return replace(finding, card=cards[0])
    if cards or not (stored and all(stored)):
        return finding
    closed = stored[0][-1]
    closing = closed.closings[0]
    message = f"{finding.message} That fault was closed at {closing.time}: {closing.why}"
    if closed.nature is Nature.STATE and closing.how in (MOVED, REPLACED):
        message += ". The cause may be in the slot, so run this check again."
        return replace(finding, severity="warn", was=finding.own_severity, message=message)
    return replace(finding, severity="note", was=finding.own_severity, message=message)
