"""Ends our child processes, even after doit itself was killed.

Run as a script, it reads "+PID" and "-PID" lines, and when its input closes it ends the sessions
still listed. Sessions, because Ninja gives each compiler a process group of its own.
"""

import os
import signal
import sys
import time


class Status:
    """Some fields of /proc/PID/stat."""

    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        self.is_zombie = fields[0] == b"Z"
        self.parent = int(fields[1])
        #: In clock ticks since the boot.
        self.started = int(fields[19])


def members(session: int) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getsid(int(name)) == session and not Status(int(name)).is_zombie:
                found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def end(session: int, grace: float) -> None:
    """Ask the session's processes to stop, and kill those left after `grace` seconds."""
    start = time.monotonic()
    asked: set[int] = set()
    # A process stuck in the GPU driver never dies, so the wait has an end.
    while (left := members(session)) and time.monotonic() - start < grace + 3:
        late = time.monotonic() - start >= grace
        for pid in left:
            if late or pid not in asked:
                asked.add(pid)
                try:
                    os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
                except OSError:
                    continue
        time.sleep(0.01)


if __name__ == "__main__":
    sessions: set[int] = set()
    for line in sys.stdin:
        if line.startswith("+"):
            sessions.add(int(line[1:]))
        else:
            sessions.discard(int(line[1:]))
    for session in sessions:
        end(session, grace=0.2)
