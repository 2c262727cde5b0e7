"""The site's policy: its floors, its number of GPUs, its waivers and strict=. It has the last word on a record."""

import copy
import datetime
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from .._core import node_sets
from .._model import kinds
from .._model.fault import Fault
from .._model.finding import Finding, Rule
from .._model.record import Record
from .._project.settings import Settings
from .._project.waivers import Waiver
from .open_faults import as_finding


class Policy:
    """The policy of one day."""

    def __init__(self, settings: Settings, names_of: Callable[[str], Iterable[str]] = lambda node: [node]) -> None:
        """`names_of` gives all the names of a node."""
        self._names_of = names_of
        self.floors = settings.floors or {}
        self._required_gpus, self._is_strict, self._waivers = settings.gpus, settings.strict, settings.waivers
        self._today = datetime.date.today()
        self._nodes_of = {
            waiver: set(node_sets.expand(waiver.nodes, "a waiver's nodes = "))
            for waiver in settings.waivers
            if waiver.nodes != "*"
        }

    def without_floors(self) -> "Policy":
        policy = copy.copy(self)
        policy.floors = {}
        return policy

    def count_gpus(self, record: Record) -> Iterator[Finding]:
        required, count = self._required_gpus, _gpu_count(record)
        if not required or record.is_of_nccl_tests:
            return
        if count is None and record.own_verdict != "unknown":
            text = f"gpus={required} was not checked, as this run lists no GPU."
            yield Finding("note", [], text, "GPUs not counted", rule=Rule.GPU_COUNT)
        elif count is not None and count < required:
            text = (
                f"This node shows {count} GPU(s), and this site requires {required}: "
                "check `nvidia-smi -L`, `lspci` and the kernel log for Xid 79."
            )
            yield Finding("fail", [], text, kinds.MISSING_GPU, rule=Rule.GPU_COUNT, value=count, limit=required)

    def withdraw_outdated(self, record: Record) -> Record:
        """A node that has the GPUs which the site requires lacks none, whatever like nodes have."""
        if not self._required_gpus or _gpu_count(record) != self._required_gpus:
            return record
        lacks_gpus = (Rule.LIKE_NODES, kinds.MISSING_GPU)
        return record.with_findings(each for each in record.findings if (each.rule, each.kind) != lacks_gpus)

    def apply_strict(self, record: Record) -> Record:
        """This is never undone: a run that failed under strict= still fails without it."""
        if not self._is_strict:
            return record
        return record.with_findings(_raised(each) if each.severity == "warn" else each for each in record.findings)

    def undo_waivers(self, record: Record) -> Record:
        """Only today's waivers hold."""
        return record.with_findings(each.unwaived or each for each in record.findings if each.rule is not Rule.WAIVERS)

    def apply_waivers(self, record: Record) -> Record:
        for waiver in self._waivers_of(record.node):
            if reason := self._why_unused(waiver, record):
                note = Finding("note", [], reason, "waiver", rule=Rule.WAIVERS)
                findings = record.findings if note in record.findings else [*record.findings, note]
            else:
                findings = [part for each in record.findings for part in _apply(waiver, each, record)]
            record = record.with_findings(findings)
        return record

    def covers(self, fault: Fault) -> bool:
        record = Record(verdict="fail", host=fault.node, time=fault.opened, findings=[as_finding(fault)])
        return self.apply_waivers(record).verdict != "fail"

    def _waivers_of(self, node: str) -> list[Waiver]:
        names = {each for name in self._names_of(node) for each in (name, name.partition(".")[0])}
        return [each for each in self._waivers if each.nodes == "*" or not names.isdisjoint(self._nodes_of[each])]

    def _why_unused(self, waiver: Waiver, record: Record) -> str:
        """Empty if the waiver applies, or if its not applying is no surprise."""
        covered = [each for each in record.findings if _covers(waiver, each, record)]
        has_ended = waiver.has_ended(self._today)
        if covered and has_ended:
            return f"The waiver for {waiver.kind!r} ended on {waiver.until} ({waiver.reason})."
        if not record.measurements and any(each.severity == "unknown" for each in covered):
            return f"A waiver gives no pass where nothing was measured ({waiver.reason})."
        may_be_misspelt = record.problems and not any(waiver.is_for(each.kind) for each in record.findings)
        if may_be_misspelt and not has_ended and waiver.nodes != "*":
            found = ", ".join(dict.fromkeys(repr(each.kind) for each in record.problems))
            return f"The waiver for {waiver.kind!r} fits none of this run's findings: {found}."
        return ""


def _gpu_count(record: Record) -> int | None:
    """Of the node that has the fewest, in a run over several. None if the run did not look at the GPUs."""
    if record.gpus_counted == 0:
        return 0
    if not (record.gpus and (record.checks or record.measurements)):
        return None
    cards = {(gpu.host, gpu.pci if " MIG " in gpu.name else gpu.index) for gpu in record.gpus}
    return min(Counter(host for host, _ in cards).values()) + (record.hidden_gpus or 0)


def _covers(waiver: Waiver, finding: Finding, record: Record) -> bool:
    """Whether the waiver is for the finding, or for one of the GPUs that the finding blames."""
    if not (finding.is_problem and waiver.is_for(finding.kind)):
        return False
    blamed = [finding.card] if finding.card else [gpu for gpu in record.gpus if gpu.index in finding.gpus]
    return not waiver.gpu or any(gpu.is_called(waiver.gpu) for gpu in blamed)


def _apply(waiver: Waiver, finding: Finding, record: Record) -> list[Finding]:
    """A finding about several GPUs stands for those that the waiver does not name. A pair is one link."""
    if not _covers(waiver, finding, record):
        return [finding]
    named = [gpu.index for gpu in record.gpus if gpu.index in finding.gpus and gpu.is_called(waiver.gpu)]
    others = [index for index in finding.gpus if index not in named]
    if not (named and others) or finding.kind == kinds.SLOW_PAIR:
        return [_waived(finding, waiver)]
    return [_waived(replace(finding, gpus=named), waiver), replace(finding, gpus=others)]


def _raised(finding: Finding) -> Finding:
    message = f"{finding.message} With strict=true, this warning fails."
    return replace(finding, severity="fail", was=finding.own_severity, message=message)


def _waived(finding: Finding, waiver: Waiver) -> Finding:
    until = f" until {waiver.until}" if waiver.until else ""
    message = f"{finding.message} Waived{until}: {waiver.reason}"
    return replace(finding, severity="note", was=finding.own_severity, message=message, unwaived=finding)
