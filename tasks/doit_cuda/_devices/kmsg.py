"""Reads this machine's kernel log."""

import os
from contextlib import suppress

from .._model.machine import Xid
from .._readers.formats import kernel_log

DEVICE = "/dev/kmsg"


class Follower:
    """Reads all that the kernel still holds, and at the end what it has added."""

    def __init__(self) -> None:
        self._file, self._before = -1, ""
        with suppress(OSError):  # only root may, where kernel.dmesg_restrict is set
            self._file = os.open(DEVICE, os.O_RDONLY | os.O_NONBLOCK)
            self._before = self._read()

    def finish(self) -> list[Xid] | None:
        """Returns None if the log cannot be read."""
        if self._file < 0:
            return None
        during = self._read()
        os.close(self._file)
        if not self._before:  # a container may have an empty stand-in for it
            return None
        return kernel_log.xids(self._before) + kernel_log.xids(during, in_run=True)

    def _read(self) -> str:
        records = []
        while True:
            try:
                record = os.read(self._file, 1 << 16)
            except BrokenPipeError:  # the kernel has overwritten a record, and goes on with the next
                continue
            except OSError:  # at the end
                break
            if not record:
                break
            records.append(record)
        return b"".join(records).decode(errors="replace").replace("\\x0a", "\n")
