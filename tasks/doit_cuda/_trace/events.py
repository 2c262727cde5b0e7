"""Reads the log that observer.c writes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

READ, STAT, ACCESS, LINK, LIST, GLOB, WRITE, RENAMED, VARIABLE, NETWORK = "RSAKLGWMVN"
_PROCESS, _STARTING, _NOT_STARTED, _REAPED = b"PXxE"
_END = b"\0\x1e\0"


class Start(NamedTuple):
    """A program that was started. `parent` is None for one that we started ourselves."""

    parent: Process | None
    path: str
    folder: str
    arguments: list[str]


@dataclass(eq=False)
class Process:
    start: Start
    #: What it is, which for a script is the interpreter.
    program: str
    pid: str
    folder: str
    #: Tells whether two processes write to the same standard output.
    stdout: str
    arguments: list[str]
    #: Each is a letter, small if the thing was not found, and then a path or a name.
    events: set[str] = field(default_factory=set)
    #: The pids of its children that exited with 0, if it is a build tool.
    reaped: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return os.path.basename(self.program)


class Events(NamedTuple):
    #: Parents come before their children.
    processes: list[Process]
    #: Programs that ran without the observer in them.
    unobserved: list[Start]


def starting(token: str, command: list[str], folder: Path) -> bytes:
    """The event for a program that we start ourselves."""
    return os.fsencode("\0".join(["", f"X{token}", "/bin/sh", str(folder), *command])) + _END


def _records(log: Path) -> Iterator[bytes]:
    rest = b""
    with open(log, "rb") as file:
        while block := file.read(1 << 22):
            *whole, rest = (rest + block).split(_END)
            yield from whole


def read(log: Path, *, until_written: str = "") -> Events:
    """With `until_written`, only what came before that file was written."""
    processes: dict[bytes, Process] = {}
    starts: dict[str, Start] = {}
    observed: set[str] = set()
    raw: dict[bytes, set[bytes]] = defaultdict(set)
    one_copy: dict[bytes, bytes] = {}
    last = os.fsencode(f"/{os.path.basename(until_written)}") if until_written else None
    for record in _records(log):
        token, _, event = record.partition(b"\0")
        letter = event[0] if event else 0
        if letter == _PROCESS:
            program, called, folder, stdout, *arguments = os.fsdecode(event[1:]).split("\0")
            given, _, pid = token.decode().partition(".")
            if start := starts.get(given):
                processes[token] = Process(start, program, pid, folder, stdout, arguments)
                # A static program hands its token on to its own children.
                if os.path.basename(called) == os.path.basename(start.path):
                    observed.add(given)
        elif letter == _STARTING:
            child, path, folder, *arguments = os.fsdecode(event[1:]).split("\0")
            starts[child] = Start(processes.get(token), path, folder, arguments)
        elif letter == _NOT_STARTED:
            observed.add(event[1:].decode())
        elif letter == _REAPED and token in processes:
            processes[token].reaped.add(event[1:].decode())
        elif last and event.endswith(last):
            break
        else:
            raw[token].add(one_copy.setdefault(event, event))
    decoded = {event: os.fsdecode(event) for event in one_copy}
    for token, process in processes.items():
        process.events = {decoded[event] for event in raw[token] if event}
    return Events(list(processes.values()), [start for token, start in starts.items() if token not in observed])
