"""One budget of CPUs and memory for the phases of all compiles, and the other jobs that run beside them.

The queue is a table in a locked file. Whoever changes the table also admits the phases that now fit, and wakes them.
Each row has the name of a socket of its owner's, so the row of a process that was killed is seen to be dead.
"""

import fcntl
import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

#: A phase that asks for this much memory runs only while no other does.
ALL_MEMORY = 1 << 62
_MEMORY_OF_ANOTHER_JOB = 512 << 20
_SECONDS_BETWEEN_CHECKS = 0.5  # for rows that have died


class Row(NamedTuple):
    """A phase of the launcher `compile_id`, or else the number of `jobs` that a build tool is running."""

    compile_id: str = ""
    #: How long the longest chain of phases takes that starts with this one.
    seconds: float = 0
    memory: int = 0
    is_running: bool = False
    jobs: int = 0


def choose_phases(rows: Mapping[str, Row], cpus: int, memory: int) -> list[str]:
    """Returns the waiting phases that may start now.

    Each compile is a job of its build tool, and so has a first claim to one CPU. Free CPUs go to the longest chains.
    A phase that does not fit is not overtaken, or it might never start.
    """
    running = [row for row in rows.values() if row.is_running]
    waiting = {name: row for name, row in rows.items() if row.compile_id and not row.is_running}
    compiles = {row.compile_id for row in rows.values() if row.compile_id}
    other_jobs = max(0, sum(row.jobs for row in rows.values()) - len(compiles))
    chosen = []
    while waiting:
        at_work = {row.compile_id for row in running}
        name = max(waiting, key=lambda name: (waiting[name].compile_id not in at_work, waiting[name].seconds))
        row = waiting.pop(name)
        needed = row.memory + sum(each.memory for each in running) + other_jobs * _MEMORY_OF_ANOTHER_JOB
        if running and (len(running) + other_jobs >= cpus or needed > memory):
            break
        running.append(row)
        chosen.append(name)
    return chosen


def _without_suspended(rows: Mapping[str, Row]) -> dict[str, Row]:
    """A build that is stopped by Ctrl-Z must not hold up the others. A row's name ends in its owner's pid."""
    suspended = set()
    for pid in {name.rpartition("-")[2] for name in rows}:
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            if file.read().rpartition(b") ")[2].startswith(b"T"):
                suspended.add(pid)
    return {name: row for name, row in rows.items() if name.rpartition("-")[2] not in suspended}


class Place:
    """One row of the queue, for as long as the `with` block lasts."""

    def __init__(self, file: str, cpus: int, memory: int) -> None:
        self._file, self._cpus, self._memory = file, cpus, memory
        self._name = f"doit-cuda-{os.urandom(8).hex()}-{os.getpid()}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(f"\0{self._name}")
        self._socket.settimeout(_SECONDS_BETWEEN_CHECKS)

    def __enter__(self) -> "Place":
        return self

    def __exit__(self, *details: object) -> None:
        self._socket.close()
        with suppress(OSError), self._changing():  # the row is now dead, so this drops it
            pass

    def set_jobs(self, count: int) -> None:
        with self._changing() as rows:
            rows[self._name] = Row(jobs=count)

    def wait_for_turn(self, phase: Row) -> None:
        while True:
            with self._changing() as rows:
                rows.setdefault(self._name, phase)
            if rows[self._name].is_running:
                return
            with suppress(TimeoutError):
                self._socket.recv(1)

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Row]]:
        with (
            open(os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file,
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as messenger,
        ):
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                saved = {name: Row(*row) for name, row in json.loads(file.readline()).items()}
            except (ValueError, TypeError, AttributeError):  # the file is new or damaged
                saved = {}
            rows = {name: row for name, row in saved.items() if not messenger.connect_ex(f"\0{name}")}
            yield rows
            for name in choose_phases(_without_suspended(rows), self._cpus, self._memory):
                rows[name] = rows[name]._replace(is_running=True)
                with suppress(OSError):
                    messenger.sendto(b"!", socket.MSG_DONTWAIT, f"\0{name}")
            file.seek(0)
            file.write(json.dumps(rows).encode() + b"\n")
