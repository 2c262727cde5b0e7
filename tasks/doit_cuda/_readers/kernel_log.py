"""The driver's error reports in the kernel log: from /dev/kmsg, or as dmesg, journalctl or syslog print them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .._model.machine import Xid, pci_address
from . import log_times

DEVICE = "/dev/kmsg"
#: Any of these shows that a text holds a kernel log. The last is the bundle's own line.
SIGNS = ("NVRM: ", "SXid (PCI", "doit-cuda: kernel log")
FALLEN_OFF = 79
#: Stands for `RmInitAdapter failed`, to which the driver gives no Xid.
NOT_STARTED = -1
_ADDRESS = r"(?P<pci>[0-9a-fA-F]{1,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_XID = re.compile(
    rf"(?:NVRM: X|(?P<switch>SX))id \((?:PCI:)?{_ADDRESS}[^)]{{0,40}}\): (?P<code>\d{{1,6}})\b,? ?(?P<text>.*)"
)
# Said with no Xid, when the GPU was gone before the driver reached it. The second goes on over several lines.
_GONE = re.compile(rf"NVRM: (?:GPU (?:at )?|The NVIDIA GPU ){_ADDRESS}(?P<text>:? (?:GPU )?has fallen off the bus)?")
_NOT_STARTED = re.compile(rf"NVRM: (?:GPU {_ADDRESS}: )?(?P<text>RmInitAdapter failed.*)")
#: journalctl's own line between two boots.
BOOT_MARK = re.compile(r"-- (?:Reboot|Boot [0-9a-f]+) --")
# The messages hold dates too, such as that of the driver's build.
_MESSAGE = re.compile("NVRM: |SXid|Linux version")
_RESTART = re.compile(rf"Linux version \d|NVRM: loading NVIDIA|^{BOOT_MARK.pattern}")


class _Entry(NamedTuple):
    stamp: log_times.Stamp | None
    xid: Xid | None
    #: A boot, or a new start of the driver.
    is_restart: bool


def is_in(text: str) -> bool:
    return any(sign in text for sign in SIGNS)


def _entries(text: str) -> Iterator[_Entry]:
    last_address = ""
    for line in text.split("\n"):
        if not any(word in line for word in ("NVRM: ", "SXid", "Linux version", "oot ")):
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
                xid = Xid(FALLEN_OFF, last_address, "GPU has fallen off the bus.")
        stamp = log_times.stamp(_MESSAGE.split(line, maxsplit=1)[0])
        yield _Entry(stamp, xid, is_restart=not xid and bool(_RESTART.search(line)))


def _xids(text: str) -> list[Xid]:
    """Oldest first. A restart ends those before it, unless the stamps say that it may not have come later."""
    entries = list(_entries(text))
    direction = log_times.direction(entry.stamp for entry in entries)
    restarts: list[log_times.Stamp | None] = []
    found = []
    for stamp, xid, is_restart in entries if direction < 0 else reversed(entries):
        if is_restart:
            restarts.append(stamp)
        elif xid:
            is_over = bool(direction and restarts) and _came_later(restarts, stamp)
            found.append(xid._replace(before_restart=is_over, has_doubtful_restart=bool(restarts) and not is_over))
    return found[::-1]


def _came_later(restarts: list[log_times.Stamp | None], stamp: log_times.Stamp | None) -> bool:
    """`restarts` follow a line with this stamp, and the nearest is last."""
    if stamp and stamp.clock is log_times.Clock.UPTIME:
        # A clock that goes back is a boot, or another host's dmesg. Only journalctl's mark, with no stamp, tells.
        return (log_times.step(stamp, restarts[-1]) or 0) >= 0
    return any((log_times.step(stamp, each) or 0) >= 0 for each in (restarts[-1], restarts[0]))


def xids(before: str, during: str = "") -> list[Xid]:
    """Of one machine. `during` is what was logged while a benchmark ran."""
    return _xids(before) + [xid._replace(in_run=True) for xid in _xids(during)]


class Follower:
    """Reads all that this machine's kernel still holds, and at the end what has been added."""

    def __init__(self) -> None:
        self._file: int | None = None
        with suppress(OSError):  # only root may, where kernel.dmesg_restrict is set
            self._file = os.open(DEVICE, os.O_RDONLY | os.O_NONBLOCK)
        self._before = self._read()

    def _read(self) -> str:
        records = []
        while self._file is not None:
            try:
                records.append(os.read(self._file, 1 << 16))
            except BrokenPipeError:  # the kernel has overwritten a record, and goes on with the next
                continue
            except OSError:  # at the end
                break
            if not records[-1]:
                break
        return b"".join(records).decode(errors="replace").replace("\\x0a", "\n")

    def finish(self) -> list[Xid] | None:
        """None if the log cannot be read. A container may have an empty stand-in for it."""
        during = self._read()
        if self._file is not None:
            os.close(self._file)
        return xids(self._before, during) if self._before else None
