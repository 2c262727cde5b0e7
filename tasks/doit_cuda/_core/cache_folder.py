"""The files in a cache's folder, which many writers share without a lock, and the bound on their size."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

#: The entry of one of nvcc's phases ends in this. That of a whole build ends in .zip.
PHASE_SUFFIX = ".phase"
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32}\.zip|\.phase)")
_SCRATCH_NAME = re.compile(r"\.[0-9a-f]{16}\.partial")
_SECONDS_TO_ABANDON = 24 * 3600  # by then, a half-written entry has no writer


def unique_name_in(folder: Path) -> Path:
    """Returns a name for scratch work in a folder that other projects may be writing to."""
    return folder / f".{os.urandom(8).hex()}.partial"


def trim(folder: str | Path, room: int) -> None:
    """Keeps the entries that were used last, as many as fit in `room` bytes."""
    files = []
    with suppress(OSError):
        for entry in os.scandir(folder):
            with suppress(OSError):  # another writer may have removed it
                files.append((entry.stat(), entry))
    for status, entry in sorted(files, key=lambda pair: -pair[0].st_mtime_ns):
        is_entry = _ENTRY_NAME.fullmatch(entry.name)
        is_abandoned = _SCRATCH_NAME.fullmatch(entry.name) and time.time() - status.st_mtime > _SECONDS_TO_ABANDON
        if is_entry and status.st_size <= room:
            room -= status.st_size
        elif is_entry or is_abandoned:
            with suppress(OSError):
                os.unlink(entry)
