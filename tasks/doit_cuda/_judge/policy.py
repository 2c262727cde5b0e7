"""The site's policy: its floors, its number of GPUs, its waivers and strict=. It has the last word on a record."""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Container

from msgspec import UNSET

from .. import _lazy
from .._model.record import Finding, Record
from .._project.settings import Settings
from .._project.waivers import Waiver
from .like_nodes import MISSING

_STRICT, _WAIVED = " With strict=true, this warning fails.", " Waived"


class Policy:
    """Applying it twice changes nothing, so it serves stored records too."""

    def __init__(self, settings: Settings) -> None:
        self.floors = settings.floors or {}
        self._gpus, self._strict = settings.gpus, settings.strict
        self._waivers: list[tuple[Waiver, Container[str] | None]] = [
            (each, None if each.nodes == "*" else set(_lazy.nodes.expand(each.nodes, "a waiver's nodes = ")))
            for each in settings.waivers
        ]

    def apply(self, record: Record) -> None:
        _undo_waivers(record)
        if self._gpus:
            self._count(record, self._gpus)
        for waiver in self._waivers_of(record.node):
            _waive(record, waiver)
        if self._strict:
            for finding in [each for each in record.findings if each.severity == "warn"]:
                finding.severity, finding.was = "fail", finding.own_severity
                finding.message += _STRICT
                record.weigh_again()

    def _waivers_of(self, node: str) -> list[Waiver]:
        names = {node, node.partition(".")[0]}
        return [each for each, nodes in self._waivers if nodes is None or any(name in nodes for name in names)]

    def waives(self, node: str, kind: str) -> bool:
        return any(
            each.kind.casefold() == kind.casefold() and not each.has_ended(datetime.date.today())
            for each in self._waivers_of(node)
        )

    def _count(self, record: Record, required: int) -> None:
        if not (record.gpus and (record.checks or record.measurements)):
            if record.verdict != "unknown":
                _note(record, f"gpus={required} was not checked, as this run lists no GPU.", "GPUs not counted")
            return
        count = min(Counter(gpu.host for gpu in record.gpus).values()) + (record.hidden_gpus or 0)
        text = f"This node shows {count} GPU(s), and this site requires {required}"
        text += ": check `nvidia-smi -L`, `lspci` and Xid 79."
        if count < required and not any(each.message.startswith(text) for each in record.findings):
            record.add(Finding("fail", [], text, MISSING))
        elif count == required and record.has(MISSING):
            record.findings = [
                each for each in record.findings if each.kind != MISSING or "like nodes" not in each.message
            ]
            record.weigh_again()


def _note(record: Record, text: str, kind: str) -> None:
    if all(each.message != text for each in record.findings):
        record.add(Finding("note", [], text, kind))


def _undo_waivers(record: Record) -> None:
    """Only today's waivers hold. A run that failed under strict= still does."""
    record.findings = [each for each in record.findings if each.kind != "waiver"]
    for finding in [each for each in record.findings if each.severity == "note" and each.was]:
        finding.message = finding.message.partition(_WAIVED)[0]
        if finding.message.endswith(_STRICT):
            finding.severity = "fail"
        else:
            finding.severity, finding.was = finding.own_severity, UNSET
        record.weigh_again()


def _waive(record: Record, waiver: Waiver) -> None:
    problems = [each for each in record.findings if each.severity != "note"]
    covered = [each for each in problems if each.kind.casefold() == waiver.kind.casefold()]
    if not covered:
        is_used = any(each.kind.casefold() == waiver.kind.casefold() for each in record.findings)
        if problems and not (is_used or waiver.has_ended(datetime.date.today()) or waiver.nodes == "*"):
            kinds = ", ".join(dict.fromkeys(repr(each.kind) for each in problems))
            _note(record, f"The waiver for {waiver.kind!r} fits none of this run's findings: {kinds}.", "waiver")
    elif waiver.has_ended(datetime.date.today()):
        _note(record, f"The waiver for {waiver.kind!r} ended on {waiver.until} ({waiver.reason}).", "waiver")
    elif not record.measurements and any(each.severity == "unknown" for each in covered):
        _note(record, f"A waiver gives no pass where nothing was measured ({waiver.reason}).", "waiver")
    else:
        for finding in covered:
            finding.severity, finding.was = "note", finding.own_severity
            finding.message += f"{_WAIVED}{f' until {waiver.until}' if waiver.until else ''}: {waiver.reason}"
        record.weigh_again()
