"""Reads this machine's InfiniBand and RoCE ports."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from .._model.machine import Machine
from .._readers.formats.infiniband_sysfs import FILES, FOLDER, NO_ANSWER, PCI_ADAPTERS, InfinibandSysfs


def read(folder: str = FOLDER, patience: float = 20) -> Machine:
    """Returns a machine that has only ports. Each file is a question to the adapter's firmware, which may hang."""
    try:
        adapters = sorted(os.listdir(folder))
    except OSError as error:
        return Machine(lists_all_ports=isinstance(error, FileNotFoundError))
    lines: list[str] = []
    reader = threading.Thread(target=_read_files, args=(Path(folder), adapters, lines), daemon=True)
    reader.start()
    reader.join(patience)
    hangs = reader.is_alive()
    machine = InfinibandSysfs().read("\n".join([*lines, NO_ANSWER] if hangs else lines)).machine
    addresses = [path.parent.name for path in Path(folder).parents[1].glob(PCI_ADAPTERS)]
    return machine._replace(lists_all_ports=not hangs, rdma_addresses=addresses)


def _read_files(folder: Path, adapters: list[str], lines: list[str]) -> None:
    for adapter in adapters:
        for pattern in FILES:
            with suppress(OSError):  # the adapter may be going away
                for path in sorted((folder / adapter).glob(pattern)):
                    lines += (f"{FOLDER}/{path.relative_to(folder)}:{line}" for line in _list_lines(path))


def _list_lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
