"""Tells the hardware's Xids from a program's, and a present fault from one that a reset has ended."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._model import kinds
from .._model.finding import RANK, Finding, Severity, Subject
from .._model.gpu import Gpu, Health
from .._model.machine import FALLEN_OFF_THE_BUS, NOT_STARTED, UNKNOWN_LINE, Machine, Xid
from .counter_rules import DRAIN_AND_RESET, DRIVER, FABRIC_GUIDE, XID_CATALOG


class Row(NamedTuple):
    codes: Sequence[int]
    severity: Severity
    meaning: str
    advice: str
    source: str = XID_CATALOG


_RESTART, _RETURN = "restart the machine", "and return it if that comes back"
_PROGRAM = Row(
    (8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, *range(82, 87), 88, 89,
     *range(96, 106), *range(126, 136), 139),
    "note", "a program's own error", "suspect the GPU only if many different programs meet it",
)  # fmt: skip
_RECOVERY = Row((154,), "fail", "the driver asks for a recovery action", "end the GPU's jobs, and do as it says")
_NVLINK = Row(range(144, 151), "fail", "a fatal NVLink error", f"{DRAIN_AND_RESET}, then have the board serviced")
_NVLINK_NONFATAL = _NVLINK._replace(severity="warn", meaning="a non-fatal NVLink error", advice="see whether it recurs")
_REPAIR = Row((63, 160), "warn", "bad memory is marked, to be remapped or retired at the next reset", DRAIN_AND_RESET)
_GONE = Row(
    (FALLEN_OFF_THE_BUS,),
    "fail",
    "the GPU has fallen off the bus",
    f"{_RESTART}; if it recurs, reseat or return the GPU",
)
_NOT_STARTED = _GONE._replace(codes=(), meaning="the driver could not start the GPU")
FAILED_REMAPPING = 64
_NO_REPAIR = Row(
    (FAILED_REMAPPING,), "fail", "bad memory could not be remapped or retired", f"{DRAIN_AND_RESET}, {_RETURN}"
)
_SWITCH = Row((), "fail", "a fatal NVSwitch error", "reset all GPUs and switches, or restart", FABRIC_GUIDE)
_SWITCH_NONFATAL = _SWITCH._replace(severity="note", meaning="a non-fatal NVSwitch error", advice="nothing is needed")
_SWITCH_DOWN = _SWITCH._replace(
    codes=(10006, 10007, 26006), meaning="an NVSwitch shut down from heat, stopped answering or halted", source=DRIVER
)
_SWITCH_HOT = Row((10004,), "warn", "an NVSwitch slowed down from heat", "check the fans and the airflow", DRIVER)
_SWITCH_COOLED = Row((10005,), "note", "an NVSwitch's slowdown has ended", "nothing is needed", DRIVER)
_SWITCH_OTHER = _SWITCH._replace(
    severity="warn", meaning="another NVSwitch error", advice="read the fabric manager's log"
)
_UNKNOWN_LINE = Row((), "warn", "a line of the driver's that is not known to be harmless", "look it up", DRIVER)
_OTHER = Row((), "warn", "an error that doit-cuda has no rule for", "look it up in NVIDIA's Xid catalog")
TABLE = [
    _GONE,
    Row((48, 95, 140), "fail", "an uncorrectable ECC error", f"{DRAIN_AND_RESET}, {_RETURN}"),
    _NO_REPAIR,
    Row((119, 120), "fail", "the GPU's system processor (GSP) hung or failed", f"{DRAIN_AND_RESET}, or {_RESTART}"),
    Row(
        (46, 62, 109, 110, 143, 156, 158), "fail", "the GPU stopped, or must be reset", f"{DRAIN_AND_RESET}, {_RETURN}"
    ),
    Row((74, 136, 155), "fail", "an NVLink error", _NVLINK.advice),
    _NVLINK,
    _NVLINK_NONFATAL,
    Row((151,), "fail", "a key could not be rotated in confidential mode", "restart the virtual machine"),
    _RECOVERY,
    _REPAIR,
    Row((94,), "warn", "an uncorrectable ECC error that was kept to one program", "reset the GPU when it is idle"),
    Row((92,), "warn", "many corrected ECC errors", "watch the GPU's remapped rows"),
    Row((157, 161), "warn", "a bad part could not be retired", "ask the vendor"),
    Row((54,), "warn", "a power cable is not connected", "check the cables"),
    Row((121,), "note", "a corrected error on the link to a Grace CPU", "nothing is needed"),
    _PROGRAM,
    Row((106, 107), "note", "a test message", "nothing is needed"),
    Row((37, 44, 66, 141, 152, 153), "note", "an event that NVIDIA says to ignore", "nothing is needed"),
    _OTHER,
]
SWITCH_TABLE = [_SWITCH, _SWITCH_DOWN, _SWITCH_HOT, _SWITCH_COOLED, _SWITCH_NONFATAL, _SWITCH_OTHER]
_BY_CODE = {code: row for row in reversed(TABLE) for code in row.codes}
_BY_CODE |= {NOT_STARTED: _NOT_STARTED, UNKNOWN_LINE: _UNKNOWN_LINE}
_SWITCH_BY_CODE = {code: row for row in SWITCH_TABLE for code in row.codes}
_NONFATAL = re.compile("non-?fatal", re.I)
# A switch follows each error with such lines.
_DETAILS = re.compile(r"Severity \d|Data \{")
_SAYS_DOWN = re.compile("NV_ERR_RESET_REQUIRED|NV_ERR_GPU_IS_LOST")
_CAUSE = re.compile(r"caused by previous Xid (\d{1,6})")
_NEW_ACTION = re.compile(r" to 0x\w+ \((.*?)\)")
# With any other action, such as "GPU Reset Required" or "PF FLR", the GPU cannot go on.
_MILD_ACTIONS = re.compile("drain p2p|imex")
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


def _row_of_switch(xid: Xid) -> Row:
    if "Fatal" in xid.text:
        return _SWITCH
    if _NONFATAL.search(xid.text) or xid.text.startswith("Correctable"):
        return _SWITCH_NONFATAL
    return _SWITCH_DOWN if "OVERT Threshold reached" in xid.text else _SWITCH_BY_CODE.get(xid.code, _SWITCH_OTHER)


def _row(xid: Xid) -> Row | None:
    """None for a line that only ends another."""
    if xid.of_switch:
        return _row_of_switch(xid)
    row = _BY_CODE.get(xid.code, _OTHER)
    if row is _NVLINK and _NONFATAL.search(xid.text):
        return _NVLINK_NONFATAL
    if _ends_recovery(xid):
        return None
    if row is _RECOVERY and _MILD_ACTIONS.search(_new_action(xid)):
        return _RECOVERY._replace(severity="warn")
    return row


def _list_errors(xids: Sequence[Xid]) -> Iterator[Xid]:
    """A line that only adds to an error is left out, or stands for that error if the log has lost it."""
    logged = {(xid.pci, xid.code) for xid in xids if not _DETAILS.match(xid.text)}
    for xid in xids:
        cause = _CAUSE.search(xid.text)
        if cause and (xid.pci, int(cause[1])) not in logged:
            yield xid._replace(code=int(cause[1]))
        elif not (_DETAILS.match(xid.text) and (xid.pci, xid.code) in logged):
            yield xid


def _needs_no_recovery(health: Health | None, machine: Machine) -> bool:
    major = re.match(r"\d{1,4}", machine.driver)
    return bool(health and health.recovery == "none" and major and int(major[0]) >= _FIRST_DRIVER_WITH_RECOVERY_ACTION)


def _new_action(xid: Xid) -> str:
    found = _NEW_ACTION.search(xid.text)
    return found[1].lower() if found else ""


def _ends_recovery(xid: Xid) -> bool:
    return xid.code in _RECOVERY.codes and _new_action(xid) == "none"


def _sign_that_it_is_over(xid: Xid, row: Row, health: Health | None, *, has_recovered: bool) -> str:
    if row.severity == "note" or xid.in_run:
        return ""
    if xid.is_settled:
        return "That was before its fault was closed or its GPU reset."
    if xid.before_swap:
        return "Another GPU may have been at that address then."
    if xid.before_restart:
        return "The machine or its driver has restarted since."
    if row is _REPAIR and health and False in (health.remap_pending, health.retirement_pending):
        return "Nothing is pending now."
    if row is _NOT_STARTED and health and not health.errors:
        return "The GPU answers now."
    # The recovery action says whether the GPU can run, which it can with a bad row still in use.
    if row.severity == "fail" and row is not _NO_REPAIR and has_recovered:
        return "The driver now asks for no recovery."
    return ""


def findings(machine: Machine, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """A finding for each address and meaning. `gpus` are those of the record."""
    xids = list(_list_errors(machine.xids or ()))
    by_address = {gpu.pci: gpu for gpu in gpus if gpu.pci}
    recovered_at = {xid.pci: number for number, xid in enumerate(xids) if _ends_recovery(xid)}
    groups: dict[tuple[str, str], list[_Weighed]] = defaultdict(list)
    for number, xid in enumerate(xids):
        if not (row := _row(xid)):
            continue
        gpu = by_address.get(xid.pci)
        health = gpu.health if gpu else None
        has_recovered = _needs_no_recovery(health, machine) or number < recovered_at.get(xid.pci, 0)
        excuse = _sign_that_it_is_over(xid, row, health, has_recovered=has_recovered)
        # In a container, the log also holds other people's GPUs. But a GPU that is gone is in no list.
        is_anothers = (
            by_address and xid.pci and not (gpu or machine.lost or xid.of_switch or row in (_GONE, _NOT_STARTED))
        )
        if is_anothers and row.severity != "note" and not excuse:
            excuse = "That GPU is not among those judged here."
        groups[xid.pci, row.meaning].append(_Weighed(xid, row, excuse))
    unknown_lines = groups.pop(("", _UNKNOWN_LINE.meaning), [])
    found = [_finding(group, by_address.get(address)) for (address, _), group in groups.items()]
    yield from found
    if unknown_lines and not any(each.severity == "fail" for each in found):  # a failure comes with many such lines
        # The Xid that these lines follow may be lost. If the log has it, its own finding says whether it is over.
        has_xid = any(each.row.severity == "fail" for group in groups.values() for each in group)
        may_be_down = not has_xid and not (gpus and all(_needs_no_recovery(gpu.health, machine) for gpu in gpus))
        yield _finding_of_unknown_lines(unknown_lines, may_be_down=may_be_down)


def _finding_of_unknown_lines(group: Sequence[_Weighed], *, may_be_down: bool) -> Finding:
    down = [each.xid for each in group if each.severity == "warn" and _SAYS_DOWN.search(each.xid.text)]
    if down and may_be_down:
        text = f"The driver logged that a GPU is lost or must be reset (`{down[-1].text[:200]}`): {_RESTART}."
        return Finding("fail", [], text, kinds.XID, codes=[UNKNOWN_LINE], logged_at=down[-1].uptime)
    gravest = max(reversed(group), key=lambda each: RANK[each.severity])
    texts = [each.xid.text for each in group if each.severity == gravest.severity]
    quoted = ", ".join(f"`{text[:200]}`" for text in list(dict.fromkeys(texts))[:3])
    text = f"The driver logged {len(texts)} line(s) that doit-cuda does not know to be harmless, such as {quoted}"
    advice = f"look them up, and waive them if they are. {gravest.excuse}"
    return Finding(gravest.severity, [], f"{text}: {advice}".strip(), "driver's message")


def _finding(group: Sequence[_Weighed], gpu: Gpu | None) -> Finding:
    gravest = max(reversed(group), key=lambda each: RANK[each.severity])
    xid, row, severity, reason = gravest.xid, gravest.row, gravest.severity, gravest.excuse
    if xid.has_doubtful_restart and severity == row.severity != "note" and not xid.in_run:
        reason = "The log also holds a restart, but its time does not show that it came later on this machine."
    part, label = ("NVSwitch", "SXid") if xid.of_switch else ("GPU", "Xid")
    who = str(gpu or f"The {part} at {xid.pci}") if xid.pci else ("An NVSwitch" if xid.of_switch else "A GPU")
    codes = ", ".join(map(str, sorted({each.xid.code for each in group})))
    what = "an error" if row is _NOT_STARTED else f"{label} {codes}"
    times = f" {len(group)} times" if len(group) > 1 else ""
    when = " during the run" if xid.in_run else ""
    text = f"{who} logged {what}{times}{when}, {row.meaning} ({xid.text[:160].strip(' .')}): {row.advice}. {reason}"
    subject = Subject.NODE if xid.of_switch else Subject.GPU
    standing = [each.xid for each in group if each.severity == severity]
    return Finding(
        severity,
        [gpu.index] if gpu else [],
        text.strip(),
        _kind(row, severity),
        subject=subject,
        address=xid.pci,
        codes=sorted({each.code for each in standing}),
        logged_at=standing[-1].uptime,
        before_restart=all(each.before_restart for each in standing),
    )


def _kind(row: Row, severity: Severity) -> str:
    if severity == "fail":
        return kinds.LOST_GPU if row in (_GONE, _NOT_STARTED) else kinds.XID
    return "program's Xid" if row is _PROGRAM else "minor or past Xid"
