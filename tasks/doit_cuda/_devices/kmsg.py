"""Reads this machine's kernel log."""

import os
import threading

from .._model.machine import Xid
from .._readers.formats import kernel_log

DEVICE = "/dev/kmsg"


def follow(until: threading.Event) -> list[Xid] | None:
    """All that the kernel still holds, and what it adds meanwhile. None if the log cannot be read."""
    try:
        file = os.open(DEVICE, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:  # only root may, where kernel.dmesg_restrict is set
        return None
    before = _read(file)
    until.wait()
    during = _read(file)
    os.close(file)
    if not before:  # a container may have an empty stand-in for it
        return None
    return kernel_log.xids(before) + kernel_log.xids(during, in_run=True)


def _read(file: int) -> str:
    records = []
    while True:
        try:
            record = os.read(file, 1 << 16)
        except BrokenPipeError:  # the kernel has overwritten a record, and goes on with the next
            continue
        except OSError:  # at the end
            break
        if not record:
            break
        records.append(record)
    return b"".join(records).decode(errors="replace").replace("\\x0a", "\n")
