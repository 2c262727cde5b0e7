"""Who is computing on a GPU."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._core import watchdog
from .._model.gpu import MPS_SERVER
from .nvml_client import NO_PERMISSION, answer_or_error, ask, note_error

#: Stands for the processes of a GPU that does not list them for this user.
UNLISTED = 0


def list_instances(handle: Any) -> list[Any]:
    """Returns the handles of a card's MIG instances."""
    mode = ask("DeviceGetMigMode", handle)
    most = ask("DeviceGetMaxMigDeviceCount", handle) if mode and mode[0] else 0
    instances = (ask("DeviceGetMigDeviceHandleByIndex", handle, index) for index in range(most or 0))
    return [each for each in instances if each is not None]


def list_processes(handle: Any, instances: list[Any]) -> dict[int, str]:
    """Returns names by pid. A card in MIG mode answers only a privileged user, so others must ask its instances."""
    found, code = answer_or_error("DeviceGetComputeRunningProcesses", handle)
    answers = [(found, code)]
    if code == NO_PERMISSION and instances:
        answers = [answer_or_error("DeviceGetComputeRunningProcesses", each) for each in instances]
    answers.append((ask("DeviceGetMPSComputeRunningProcesses", handle), 0))
    names: dict[int, str] = {}
    for processes, code in answers:
        note_error("DeviceGetComputeRunningProcesses", code)
        names |= {UNLISTED: ""} if code == NO_PERMISSION else {each.pid: _name(each.pid) for each in processes or ()}
    # An MPS server does no work of its own, and its clients are listed apart. /proc cuts a name.
    return {pid: name for pid, name in names.items() if not name.startswith(MPS_SERVER[:15])}


def _name(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return os.path.basename(answer_or_error("SystemGetProcessName", pid)[0] or "")  # the process may have ended


def describe(pid: int, name: str) -> str:
    if pid == UNLISTED:
        return "processes that the driver does not show to this user, if there are any"
    return f"{name or 'a process outside this container or hidden from this user'} (pid {pid})"


def is_ours(pid: int) -> bool:
    """Whether a process is this one, a child, or in a session that a child leads."""
    try:
        return pid == os.getpid() or (pid != UNLISTED and watchdog.Status(os.getsid(pid)).parent == os.getpid())
    except (OSError, IndexError):
        return False
