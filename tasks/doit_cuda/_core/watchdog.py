"""Ends our child processes, even after doit itself was killed.

Run as a script, it reads "+PID" and "-PID" lines, and when its input closes it ends the sessions
still listed. Sessions, because Ninja gives each compiler a process group of its own.
"""

import os
import signal
import sys
import time


def status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat, from the state on."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def members(session: int) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getsid(int(name)) == session and status(int(name))[0] != b"Z":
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
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    for session in sessions:
        end(session, grace=0.2)
