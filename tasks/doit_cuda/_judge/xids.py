"""Tells the hardware's Xids from a program's, and a present fault from one that a reset has ended."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._model.machine import Machine, Xid
from .._model.record import LOST_GPU, RANK, XID, Finding, Gpu, Health, Severity
from .._readers.kernel_log import FALLEN_OFF, NOT_STARTED
from .health_rules import DRAIN_AND_RESET, FABRIC_GUIDE, XID_CATALOG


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
    (FALLEN_OFF,), "fail", "the GPU has fallen off the bus", f"{_RESTART}; if it recurs, reseat or return the GPU"
)
_NOT_STARTED = _GONE._replace(codes=(), meaning="the driver could not start the GPU")
_NO_REPAIR = Row((64,), "fail", "bad memory could not be remapped or retired", f"{DRAIN_AND_RESET}, {_RETURN}")
_SWITCH = Row((), "fail", "a fatal NVSwitch error", "reset all GPUs and switches, or restart", FABRIC_GUIDE)
_SWITCH_NONFATAL = _SWITCH._replace(severity="note", meaning="a non-fatal NVSwitch error", advice="nothing is needed")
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
    _SWITCH,
    _SWITCH_NONFATAL,
    _OTHER,
]
_BY_CODE = {code: row for row in reversed(TABLE) for code in row.codes}
_NONFATAL = re.compile("non-?fatal", re.I)
_NEW_ACTION = re.compile(r" to 0x\w+ \((.*?)\)")
_DOUBT = "The log also holds a restart, but its time does not show that it came later on this machine."
_MILDER: dict[str, Severity] = {"fail": "warn", "warn": "note", "note": "note"}


def _row(xid: Xid) -> Row | None:
    """None for a line that only adds to another."""
    if xid.of_switch:
        return _SWITCH_NONFATAL if _NONFATAL.search(xid.text) else _SWITCH if "Fatal" in xid.text else None
    row = _NOT_STARTED if xid.code == NOT_STARTED else _BY_CODE.get(xid.code, _OTHER)
    if row is _NVLINK and _NONFATAL.search(xid.text):
        return _NVLINK_NONFATAL
    if row is _RECOVERY and not re.search("reset|reboot", action := _action(xid)):
        return None if action == "none" else _RECOVERY._replace(severity="warn")
    return row


def _action(xid: Xid) -> str:
    found = _NEW_ACTION.search(xid.text)
    return found[1].lower() if found else ""


def _weighed(row: Row, xid: Xid, health: Health | None, *, recovered: bool) -> tuple[Severity, str]:
    """The row's severity, or less with the reason why."""
    if row.severity == "note" or xid.in_run:
        return row.severity, ""
    if xid.before_restart:
        return _MILDER[row.severity], "The machine or its driver has restarted since."
    if row is _REPAIR and health and False in (health.remap_pending, health.retirement_pending):
        return "note", "Nothing is pending now."
    if row is _NOT_STARTED and health and not health.errors:
        return "warn", "The GPU answers now."
    # The recovery action says whether the GPU can run, which it can with a bad row still in use.
    if row.severity == "fail" and row is not _NO_REPAIR and (recovered or (health and health.recovery == "none")):
        return "warn", "The driver now asks for no recovery."
    return row.severity, _DOUBT if xid.has_doubtful_restart else ""


def findings(machine: Machine, gpus: Sequence[Gpu], *, of_the_run: bool = False) -> Iterator[Finding]:
    """One for each address and meaning. `gpus` are those of the record."""
    xids = [xid for xid in machine.xids or () if xid.in_run or not of_the_run]
    by_address = {gpu.pci: gpu for gpu in gpus if gpu.pci}
    recovered_at = {xid.pci: place for place, xid in enumerate(xids) if xid.code == 154 and _action(xid) == "none"}
    groups: dict[tuple[str, str], list[tuple[Severity, str, Row, Xid]]] = defaultdict(list)
    for place, xid in enumerate(xids):
        if row := _row(xid):
            gpu = by_address.get(xid.pci)
            health = gpu.facts.health if gpu and gpu.facts else None
            severity, reason = _weighed(row, xid, health, recovered=place < recovered_at.get(xid.pci, 0))
            # In a container, the log also speaks of other people's GPUs. But one that is gone is in no list.
            is_anothers = by_address and not (gpu or machine.lost or xid.of_switch or row in (_GONE, _NOT_STARTED))
            if is_anothers and reason in ("", _DOUBT) and severity != "note":
                severity, reason = _MILDER[severity], "That GPU is not among those judged here."
            groups[xid.pci, row.meaning].append((severity, reason, row, xid))
    for (address, _), group in groups.items():
        severity, reason, row, xid = max(reversed(group), key=lambda each: RANK[each[0]])
        gpu = by_address.get(address)
        who = str(gpu) if gpu else f"The {'NVSwitch' if xid.of_switch else 'GPU'} at {address}"
        codes = ", ".join(map(str, sorted({each.code for *_, each in group})))
        what = "an error" if row is _NOT_STARTED else f"{'SXid' if xid.of_switch else 'Xid'} {codes}"
        times = f" {len(group)} times" if len(group) > 1 else ""
        text = f"{who if address else 'A GPU'} logged {what}{times}{' during the run' * xid.in_run}"
        text += f", {row.meaning} ({xid.text[:160].strip(' .')}): {row.advice}. {reason}"
        kind = LOST_GPU if row in (_GONE, _NOT_STARTED) else XID
        yield Finding(severity, [gpu.index] if gpu else [], text.strip(), kind if severity == "fail" else _kind(row))


def _kind(row: Row) -> str:
    return "program's Xid" if row is _PROGRAM else "minor or past Xid"
