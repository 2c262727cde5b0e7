"""Judges the kernel log, and tells a present fault from one that a reset has ended."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._model import kinds
from .._model.finding import RANK, Finding, Severity, Subject
from .._model.gpu import Gpu, Health
from .._model.machine import UNKNOWN_LINE, Machine, Xid
from .xid_table import (
    CANNOT_START,
    GONE,
    NO_REPAIR,
    NOT_KNOWN,
    REPAIR,
    RESTART,
    Row,
    ends_recovery,
    find_row,
    name_kind,
)

# A switch follows each error with such lines.
_DETAILS = re.compile(r"Severity \d|Data \{")
_SAYS_DOWN = re.compile("NV_ERR_RESET_REQUIRED|NV_ERR_GPU_IS_LOST")
_CAUSE = re.compile(r"caused by previous Xid (\d{1,6})")
# An earlier driver has only the flag reset_required, which a GSP time-out never sets.
_FIRST_DRIVER_WITH_RECOVERY_ACTION = 565
_MILDER: dict[str, Severity] = {"fail": "warn", "warn": "note", "note": "note"}


class _Weighed(NamedTuple):
    xid: Xid
    row: Row
    #: A sign that it is over or not ours, which makes it count one step less; empty if there is none.
    excuse: str

    @property
    def severity(self) -> Severity:
        if self.xid.is_settled:
            return "note"
        return _MILDER[self.row.severity] if self.excuse else self.row.severity


def _list_errors(xids: Sequence[Xid]) -> Iterator[Xid]:
    """A line that only adds to an error is left out, or stands for that error if the log has lost it.

    An error from before a restart does not explain a line from after it.
    """
    logged = {(xid.pci, xid.code, xid.before_restart) for xid in xids if not _DETAILS.match(xid.text)}
    for xid in xids:
        cause = _CAUSE.search(xid.text)
        if cause and (xid.pci, int(cause[1]), xid.before_restart) not in logged:
            yield xid._replace(code=int(cause[1]))
        elif not (_DETAILS.match(xid.text) and (xid.pci, xid.code, xid.before_restart) in logged):
            yield xid


def _needs_no_recovery(health: Health | None, machine: Machine) -> bool:
    major = re.match(r"\d{1,4}", machine.driver)
    return bool(health and health.recovery == "none" and major and int(major[0]) >= _FIRST_DRIVER_WITH_RECOVERY_ACTION)


def _sign_that_it_is_over(xid: Xid, row: Row, health: Health | None, *, has_recovered: bool) -> str:
    if row.severity == "note" or xid.in_run:
        return ""
    if xid.is_settled:
        return "That was before its fault was closed or its GPU reset."
    if xid.before_swap:
        return "Another GPU may have been at that address then."
    if xid.before_restart:
        return "The machine or its driver has restarted since."
    if row is REPAIR and health and False in (health.remap_pending, health.retirement_pending):
        return "No remapping or retirement is pending now."
    if row is CANNOT_START and health and not health.errors:
        return "The GPU answers now."
    # The recovery action says whether the GPU can run, which it can with a bad row still in use.
    if row.severity == "fail" and row is not NO_REPAIR and has_recovered:
        return "The driver now asks for no recovery."
    return ""


def findings(machine: Machine, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """A finding for each address and meaning. `gpus` are those of the record."""
    xids = list(_list_errors(machine.xids or ()))
    by_address = {gpu.pci: gpu for gpu in gpus if gpu.pci}
    recovered_at = {xid.pci: number for number, xid in enumerate(xids) if ends_recovery(xid)}
    groups: dict[tuple[str, str], list[_Weighed]] = defaultdict(list)
    for number, xid in enumerate(xids):
        if not (row := find_row(xid)):
            continue
        gpu = by_address.get(xid.pci)
        health = gpu.health if gpu else None
        has_recovered = _needs_no_recovery(health, machine) or number < recovered_at.get(xid.pci, 0)
        excuse = _sign_that_it_is_over(xid, row, health, has_recovered=has_recovered)
        # In a container, the log also holds other people's GPUs. But a GPU that is gone is in no list.
        may_be_gone = machine.lost or row in (GONE, CANNOT_START)
        is_anothers = by_address and xid.pci and not (gpu or xid.of_switch or may_be_gone)
        if is_anothers and row.severity != "note" and not excuse:
            excuse = "That GPU is not among those judged here."
        groups[xid.pci, row.meaning].append(_Weighed(xid, row, excuse))
    unknown_lines = groups.pop(("", NOT_KNOWN.meaning), [])
    found = [_finding(group, by_address.get(address)) for (address, _), group in groups.items()]
    yield from found
    if unknown_lines and not any(each.severity == "fail" for each in found):  # a failure comes with many such lines
        # The Xid that these lines follow may be lost. If the log has it, its own finding says whether it is over.
        of_this_boot = (each for group in groups.values() for each in group if not each.xid.before_restart)
        has_xid = any(each.row.severity == "fail" for each in of_this_boot)
        may_be_down = not has_xid and not (gpus and all(_needs_no_recovery(gpu.health, machine) for gpu in gpus))
        yield _finding_of_unknown_lines(unknown_lines, may_be_down=may_be_down)


def _finding_of_unknown_lines(group: Sequence[_Weighed], *, may_be_down: bool) -> Finding:
    down = [each.xid for each in group if each.severity == "warn" and _SAYS_DOWN.search(each.xid.text)]
    if down and may_be_down:
        text = f"The driver logged that a GPU is lost or must be reset (`{down[-1].text[:200]}`): {RESTART}."
        return Finding("fail", [], text, kinds.XID, codes=[UNKNOWN_LINE], logged_at=down[-1].uptime)
    gravest = max(reversed(group), key=lambda each: RANK[each.severity])
    texts = [each.xid.text for each in group if each.severity == gravest.severity]
    quoted = ", ".join(f"`{text[:200]}`" for text in list(dict.fromkeys(texts))[:3])
    text = f"The driver logged {len(texts)} line(s) that doit-cuda does not know to be harmless, such as {quoted}"
    advice = f"look them up, and add a waiver if they are harmless. {gravest.excuse}"
    return Finding(gravest.severity, [], f"{text}: {advice}".strip(), "driver's message")


def _finding(group: Sequence[_Weighed], gpu: Gpu | None) -> Finding:
    gravest = max(reversed(group), key=lambda each: RANK[each.severity])
    xid, row, severity, reason = gravest.xid, gravest.row, gravest.severity, gravest.excuse
    if xid.has_doubtful_restart and severity == row.severity != "note" and not xid.in_run:
        reason = "The log also holds a restart, but its time does not show that it came later on this machine."
    part, label = ("NVSwitch", "SXid") if xid.of_switch else ("GPU", "Xid")
    who = str(gpu or f"The {part} at {xid.pci}") if xid.pci else ("An NVSwitch" if xid.of_switch else "A GPU")
    codes = ", ".join(map(str, sorted({each.xid.code for each in group})))
    what = "an error" if row is CANNOT_START else f"{label} {codes}"
    times = f" in {len(group)} lines" if len(group) > 1 else ""
    when = " during the run" if xid.in_run else ""
    text = f"{who} logged {what}{times}{when}, {row.meaning} ({xid.text[:160].strip(' .')}): {row.advice}. {reason}"
    subject = Subject.NODE if xid.of_switch else Subject.GPU
    standing = [each.xid for each in group if each.severity == severity]
    return Finding(
        severity,
        [gpu.index] if gpu else [],
        text.strip(),
        name_kind(row, severity),
        subject=subject,
        address=xid.pci,
        codes=sorted({each.code for each in standing}),
        logged_at=standing[-1].uptime,
        before_restart=all(each.before_restart for each in standing),
    )
