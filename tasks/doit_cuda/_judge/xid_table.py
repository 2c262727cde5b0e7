"""What each Xid and SXid means, with its source. docs/health-rules.md is made from this."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._model import kinds
from .._model.finding import Severity
from .._model.machine import FALLEN_OFF_THE_BUS, NOT_STARTED, UNKNOWN_LINE, Xid
from .counter_rules import DRAIN_AND_RESET, DRIVER, FABRIC_GUIDE, XID_CATALOG


class Row(NamedTuple):
    codes: Sequence[int]
    severity: Severity
    meaning: str
    advice: str
    source: str = XID_CATALOG


RESTART, _RETURN = "restart the machine", "and return it to the vendor if the error comes back"
_PROGRAM = Row(
    (8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, *range(82, 87), 88, 89,
     *range(96, 106), *range(126, 136), 139),
    "note", "a program's own error", "suspect the GPU only if many different programs meet it",
)  # fmt: skip
_RECOVERY = Row((154,), "fail", "the driver asks for a recovery action", "end the GPU's jobs, then take that action")
_NVLINK = Row(range(144, 151), "fail", "a fatal NVLink error", f"{DRAIN_AND_RESET}, then have the board serviced")
_NVLINK_NONFATAL = _NVLINK._replace(severity="warn", meaning="a non-fatal NVLink error", advice="see whether it recurs")
REPAIR = Row((63, 160), "warn", "bad memory is marked, to be remapped or retired at the next reset", DRAIN_AND_RESET)
GONE = Row(
    (FALLEN_OFF_THE_BUS,),
    "fail",
    "the GPU has fallen off the bus",
    f"{RESTART}; if it recurs, reseat or return the GPU",
)
CANNOT_START = GONE._replace(codes=(), meaning="the driver could not start the GPU")
FAILED_REMAPPING = 64
NO_REPAIR = Row(
    (FAILED_REMAPPING,), "fail", "bad memory could not be remapped or retired", f"{DRAIN_AND_RESET}, {_RETURN}"
)
_SWITCH = Row(
    (), "fail", "a fatal NVSwitch error", "reset all GPUs and NVSwitches, or restart the machine", FABRIC_GUIDE
)
_SWITCH_NONFATAL = _SWITCH._replace(severity="note", meaning="a non-fatal NVSwitch error", advice="nothing is needed")
_SWITCH_DOWN = _SWITCH._replace(
    codes=(10006, 10007, 26006), meaning="an NVSwitch shut down from heat, stopped answering or halted", source=DRIVER
)
_SWITCH_HOT = Row((10004,), "warn", "an NVSwitch slowed down from heat", "check the fans and the airflow", DRIVER)
_SWITCH_COOLED = Row((10005,), "note", "an NVSwitch's slowdown has ended", "nothing is needed", DRIVER)
_SWITCH_OTHER = _SWITCH._replace(
    severity="warn", meaning="another NVSwitch error", advice="read the fabric manager's log"
)
NOT_KNOWN = Row((), "warn", "a driver message that is not known to be harmless", "look it up", DRIVER)
_OTHER = Row((), "warn", "an error that doit-cuda has no rule for", "look it up in NVIDIA's Xid catalog")
TABLE = [
    GONE,
    Row((48, 95, 140), "fail", "an uncorrectable ECC error", f"{DRAIN_AND_RESET}, {_RETURN}"),
    NO_REPAIR,
    Row((119, 120), "fail", "the GPU's system processor (GSP) hung or failed", f"{DRAIN_AND_RESET}, or {RESTART}"),
    Row(
        (46, 62, 109, 110, 143, 156, 158), "fail", "the GPU stopped, or must be reset", f"{DRAIN_AND_RESET}, {_RETURN}"
    ),
    Row((74, 136, 155), "fail", "an NVLink error", _NVLINK.advice),
    _NVLINK,
    _NVLINK_NONFATAL,
    Row((151,), "fail", "a key could not be rotated in confidential mode", "restart the virtual machine"),
    _RECOVERY,
    REPAIR,
    Row((94,), "warn", "an uncorrectable ECC error that was contained to one program", "reset the GPU when it is idle"),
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
_BY_CODE |= {NOT_STARTED: CANNOT_START, UNKNOWN_LINE: NOT_KNOWN}
_SWITCH_BY_CODE = {code: row for row in SWITCH_TABLE for code in row.codes}
_NONFATAL = re.compile("non-?fatal", re.I)
_NEW_ACTION = re.compile(r" to 0x\w+ \((.*?)\)")
# With any other action, such as "GPU Reset Required" or "PF FLR", the GPU cannot go on.
_MILD_ACTIONS = re.compile("drain p2p|imex")


def _row_of_switch(xid: Xid) -> Row:
    if "Fatal" in xid.text:
        return _SWITCH
    if _NONFATAL.search(xid.text) or xid.text.startswith("Correctable"):
        return _SWITCH_NONFATAL
    return _SWITCH_DOWN if "OVERT Threshold reached" in xid.text else _SWITCH_BY_CODE.get(xid.code, _SWITCH_OTHER)


def find_row(xid: Xid) -> Row | None:
    """None for a line that only ends another."""
    if xid.of_switch:
        return _row_of_switch(xid)
    row = _BY_CODE.get(xid.code, _OTHER)
    if row is _NVLINK and _NONFATAL.search(xid.text):
        return _NVLINK_NONFATAL
    if ends_recovery(xid):
        return None
    if row is _RECOVERY and _MILD_ACTIONS.search(_new_action(xid)):
        return _RECOVERY._replace(severity="warn")
    return row


def _new_action(xid: Xid) -> str:
    found = _NEW_ACTION.search(xid.text)
    return found[1].lower() if found else ""


def ends_recovery(xid: Xid) -> bool:
    return xid.code in _RECOVERY.codes and _new_action(xid) == "none"


def name_kind(row: Row, severity: Severity) -> str:
    if severity == "fail":
        return kinds.LOST_GPU if row in (GONE, CANNOT_START) else kinds.XID
    return "program's Xid" if row is _PROGRAM else "minor or past Xid"
