"""The driver's error reports in the kernel log: from /dev/kmsg, or as dmesg, journalctl or syslog print them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._model.gpu_ids import find_address
from ..._model.machine import FALLEN_OFF_THE_BUS, NOT_STARTED, UNKNOWN_LINE, Machine, Xid
from .. import log_times
from ..driver_messages import HARMLESS
from ..log_times import Clock, Order, Stamp
from ..reader import Reader, Reading

# The open drivers before 550 have a function's name in place of the colon. /proc has "NVRM version: ".
_OF_THE_DRIVER = r"NVRM(?:: | (?!version)\w+: )|nvidia-nv(?:switch\d*|link): |S?Xid \(PCI"
_OF_THE_DRIVER += r"|nvidia-modeset: ERROR: GPU:\d+: (?:Error while waiting|Idling)"  # its other errors are of screens
#: Our own line for a log that was read, though it may have nothing of the driver's.
WAS_READ = "doit-cuda: kernel log"
_SIGN = re.compile(rf"{_OF_THE_DRIVER}|{WAS_READ}")
#: journalctl's own line between two boots.
BOOT_MARK = re.compile(r"-- (?:Reboot|Boot [0-9a-f]+) --")
_MESSAGE = re.compile(rf"{_OF_THE_DRIVER}|Linux version \d|{BOOT_MARK.pattern}")
_RESTART = re.compile(rf"Linux version \d|NVRM: loading NVIDIA|{BOOT_MARK.pattern}")
_XID = re.compile(r"(?P<switch>S)?Xid \((?:PCI:)?(?P<pci>[^)]{0,60})\): (?P<code>\d{1,6})\b,? ?(?P<text>.*)")
# A paste may have lost its line ends.
_JOINED_XID = re.compile(r"(?<=[^\s>:\]]) (?=\[ *\d+\.\d+\] NVRM: )")
_NAMES_A_GPU = re.compile(r"NVRM: (?:GPU (?:at )?|The NVIDIA GPU )(?P<pci>\w+:\S+)")
_NOT_STARTED = re.compile(r"RmInitAdapter failed.*")
_PROBE_FAILED = re.compile(r"The NVIDIA probe routine failed.*")
# The probe also fails for a card that this driver is not made for, such as an old one for the screen.
_IS_UNSUPPORTED = re.compile(r"legacy GPU|Legacy drivers|is not supported by")
_SECONDS_TO_LOAD = 10


class KernelLog(Reader):
    def recognises(self, text: str) -> bool:
        return bool(_SIGN.search(text))

    def read(self, text: str) -> Reading:
        return Reading(machine=Machine(xids=xids(text)))


class _Line(NamedTuple):
    stamp: Stamp | None
    xid: Xid | None
    #: A boot, or a new start of the driver.
    is_restart: bool


def list_messages(text: str) -> Iterator[tuple[str, str]]:
    """Yields each line of the driver's or about a boot, with its message. A prompt may name the driver too."""
    for line in _JOINED_XID.sub("\n", text).split("\n"):
        if (found := _MESSAGE.search(line, 0, 1000)) and "grep " not in line[: found.start()]:
            yield line[:1000].rstrip(), line[found.start() : 1000].rstrip()


class _LineReader:
    """Some messages have several lines."""

    def __init__(self) -> None:
        self._last_address = ""
        self._has_stamps = self._has_unsupported_card = False
        self._failed_probe: _Line | None = None

    def read(self, line: str, message: str) -> _Line:
        stamp = log_times.stamp(line[: -len(message)])  # the messages hold dates too, such as that of the driver
        self._has_stamps |= bool(stamp)
        if message.startswith("Linux") and self._has_stamps and not stamp:  # from /proc/version
            return _Line(None, None, is_restart=False)
        if _RESTART.match(message):
            # The driver says that it loads after it has probed the GPUs, and that is no new start.
            failure, self._failed_probe, self._has_unsupported_card = self._failed_probe, None, False
            seconds = failure and (log_times.seconds_between(failure.stamp, stamp) or 0)
            is_same_start = seconds is not None and abs(seconds) < _SECONDS_TO_LOAD and message.startswith("NVRM")
            return _Line(stamp, None, is_restart=not is_same_start)
        if (found := _PROBE_FAILED.search(message)) and not self._has_unsupported_card:
            self._failed_probe = _Line(stamp, Xid(NOT_STARTED, "", found[0]), is_restart=False)
            return self._failed_probe
        return _Line(stamp, self._read_error(message), is_restart=False)

    def _read_error(self, message: str) -> Xid | None:
        if found := _XID.search(message):
            return Xid(int(found["code"]), find_address(found["pci"]), found["text"], bool(found["switch"]))
        named = _NAMES_A_GPU.match(message)
        if named:
            self._last_address = find_address(named["pci"].removeprefix("PCI:"))
        if found := _NOT_STARTED.search(message):
            return Xid(NOT_STARTED, self._last_address if named else "", found[0])
        if "fallen off the bus" in message:  # with no Xid, the GPU was gone before the driver reached it
            return Xid(FALLEN_OFF_THE_BUS, self._last_address, "GPU has fallen off the bus.")
        if HARMLESS.match(message):
            return None
        self._has_unsupported_card |= bool(_IS_UNSUPPORTED.search(message))
        if "None of the NVIDIA" in message:  # then the driver does not load
            self._failed_probe = None
        return Xid(UNKNOWN_LINE, "", message)


def xids(text: str, *, in_run: bool = False) -> list[Xid]:
    """Oldest first. A restart ends the Xids before it, unless the stamps say that it may not have come later."""
    reader = _LineReader()
    lines = [reader.read(*each) for each in list_messages(text)]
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
