"""The driver's error reports in the kernel log: from /dev/kmsg, or as dmesg, journalctl or syslog print them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._model.gpu_ids import pci_address
from ..._model.machine import FALLEN_OFF_THE_BUS, NOT_STARTED, Machine, Xid
from .. import log_times
from ..log_times import Clock, Order, Stamp
from ..reader import Reader, Reading

# The last is the bundle's own line, which says that the log was read.
_SIGNS = ("NVRM: ", "SXid (PCI", "doit-cuda: kernel log")
_ADDRESS = r"(?P<pci>[0-9a-fA-F]{1,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_XID = re.compile(
    rf"(?:NVRM: X|(?P<switch>SX))id \((?:PCI:)?{_ADDRESS}[^)]{{0,40}}\): (?P<code>\d{{1,6}})\b,? ?(?P<text>.*)"
)
# Said with no Xid, when the GPU was gone before the driver reached it. The second goes on over several lines.
_GONE = re.compile(rf"NVRM: (?:GPU (?:at )?|The NVIDIA GPU ){_ADDRESS}")
_NOT_STARTED = re.compile(rf"NVRM: (?:GPU {_ADDRESS}: )?(?P<text>RmInitAdapter failed.*)")
#: journalctl's own line between two boots.
BOOT_MARK = re.compile(r"-- (?:Reboot|Boot [0-9a-f]+) --")
# The messages hold dates too, such as that of the driver's build.
_MESSAGE = re.compile("NVRM: |SXid|Linux version")
_RESTART = re.compile(rf"Linux version \d|NVRM: loading NVIDIA|^{BOOT_MARK.pattern}")


class KernelLog(Reader):
    def recognises(self, text: str) -> bool:
        return any(sign in text for sign in _SIGNS)

    def read(self, text: str) -> Reading:
        return Reading(machine=Machine(xids=xids(text)))


class _Line(NamedTuple):
    stamp: Stamp | None
    xid: Xid | None
    #: A boot, or a new start of the driver.
    is_restart: bool


def _lines(text: str) -> Iterator[_Line]:
    last_address = ""
    for line in text.split("\n"):
        if not any(word in line for word in ("NVRM: ", "SXid", "Linux version", "Boot ", "Reboot ")):
            continue
        line = line[:1000].strip()
        xid = None
        if found := _XID.search(line):
            xid = Xid(int(found["code"]), pci_address(found["pci"]), found["text"], bool(found["switch"]))
        elif found := _NOT_STARTED.search(line):
            xid = Xid(NOT_STARTED, pci_address(found["pci"] or ""), found["text"])
        else:
            if found := _GONE.search(line):
                last_address = pci_address(found["pci"])
            if last_address and "fallen off the bus" in line:
                xid = Xid(FALLEN_OFF_THE_BUS, last_address, "GPU has fallen off the bus.")
        stamp = log_times.stamp(_MESSAGE.split(line, maxsplit=1)[0])
        yield _Line(stamp, xid, is_restart=not xid and bool(_RESTART.search(line)))


def xids(text: str, *, in_run: bool = False) -> list[Xid]:
    """Oldest first. A restart ends the Xids before it, unless the stamps say that it may not have come later."""
    lines = list(_lines(text))
    order = log_times.order(line.stamp for line in lines)
    newest_first = lines if order is Order.NEWEST_FIRST else reversed(lines)
    restarts: list[Stamp | None] = []
    found = []
    for stamp, xid, is_restart in newest_first:
        if is_restart:
            restarts.append(stamp)
        elif xid:
            is_over = bool(restarts) and order is not Order.UNKNOWN and _came_later(restarts, stamp)
            is_doubtful = bool(restarts) and not is_over
            xid = xid._replace(uptime=stamp.seconds if stamp and stamp.clock is Clock.UPTIME else None)
            found.append(xid._replace(before_restart=is_over, has_doubtful_restart=is_doubtful, in_run=in_run))
    return found[::-1]


def _came_later(restarts: list[Stamp | None], stamp: Stamp | None) -> bool:
    """`restarts` follow a line with this stamp, and the nearest is last."""
    nearest, furthest = restarts[-1], restarts[0]
    # An uptime that goes back is a boot, or another host's dmesg. Only journalctl's mark, with no stamp, tells.
    candidates = [nearest] if stamp and stamp.clock is Clock.UPTIME else [nearest, furthest]
    return any((log_times.seconds_between(stamp, each) or 0) >= 0 for each in candidates)
