"""Ends our child processes, even after doit itself was killed.

Run as a script, this file reads "+PID" and "-PID" lines, and when its input closes it ends the sessions that are still
listed. A process group would not do, because Ninja gives each compiler a group of its own.
"""

import os
import signal
import sys
import time
from contextlib import suppress

# A process that is stuck in the GPU driver never dies, so the wait for it must have an end.
_SECONDS_TO_DIE = 3


class Status:
    """The fields of /proc/PID/stat that we use."""

    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        self.is_zombie = fields[0] == b"Z"
        self.parent = int(fields[1])
        #: When the process started, in clock ticks since the boot.
        self.started = int(fields[19])


def list_processes(session: int) -> dict[int, Status]:
    """Returns the living processes of a session, by their ids."""
    processes = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError):  # the process has just ended
            if os.getsid(pid) == session:
                processes[pid] = Status(pid)
    return {pid: status for pid, status in processes.items() if not status.is_zombie}


def end_session(session: int, grace: float) -> None:
    """Asks the session's processes to stop, and kills those that are left after `grace` seconds."""
    end_of_grace = time.monotonic() + grace
    asked: set[int] = set()
    while time.monotonic() < end_of_grace + _SECONDS_TO_DIE:
        processes = list_processes(session)
        if not processes:
            return
        is_late = time.monotonic() >= end_of_grace
        for pid in processes:
            if is_late or pid not in asked:
                asked.add(pid)
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL if is_late else signal.SIGTERM)
        time.sleep(0.01)


if __name__ == "__main__":
    sessions: set[int] = set()
    for line in sys.stdin:
        if line.startswith("+"):
            sessions.add(int(line[1:]))
        else:
            sessions.discard(int(line[1:]))
    for session in sessions:
        end_session(session, grace=0.2)
