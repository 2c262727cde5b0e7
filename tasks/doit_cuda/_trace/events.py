"""Reads the log that observer.c writes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

# A record that starts with one of these letters is about a process, and not about what the process did.
_PROCESS, _STARTING, _NOT_STARTED, _SUCCEEDED = b"P", b"X", b"x", b"E"
_END_OF_RECORD = b"\0\x1e\0"


class Action(str, Enum):
    """The values are the letters of the log, which are small there if the path was not found."""

    READ = "R"
    STAT = "S"
    ACCESS = "A"
    READ_LINK = "K"
    LIST = "L"
    GLOB = "G"
    WRITE = "W"
    RENAME_TO = "M"
    GET_VARIABLE = "V"
    CONNECT = "N"


@dataclass(frozen=True, eq=False)
class Event:
    """Processes that did the same thing share one Event, so events are compared by identity, which is quick."""

    action: Action
    #: For GET_VARIABLE, this is the name.
    path: str
    was_found: bool


class Start(NamedTuple):
    """An attempt to start a program."""

    #: None for a command that we started ourselves, whose first argument is then the id of its job.
    parent: "Process | None"
    path: str
    folder: str
    arguments: list[str]


@dataclass(eq=False)
class Process:
    start: Start
    #: The executable, which for a script is its interpreter.
    program: str
    pid: str
    folder: str
    #: The inode of its standard output.
    stdout: str
    arguments: list[str]
    events: list[Event] = field(default_factory=list)
    #: For make and Ninja, the pids of the children that exited with 0.
    successful_children: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return os.path.basename(self.program)


def format_start(token: str, job_id: str, command: list[str], folder: Path) -> bytes:
    """Returns the record for a command that we start ourselves."""
    return os.fsencode("\0".join(["", f"X{token}", "/bin/sh", str(folder), job_id, *command])) + _END_OF_RECORD


def _read_records(log: Path) -> Iterator[bytes]:
    rest = b""
    with open(log, "rb") as file:
        while block := file.read(1 << 22):
            *records, rest = (rest + block).split(_END_OF_RECORD)
            yield from records


def read_log(log: Path, *, until_written: str = "") -> tuple[list[Process], list[Start]]:
    """Returns the processes, each after its parent, and the programs that ran without the observer in them.

    With `until_written`, the log is read only up to the first event about a file of that name.
    """
    processes: dict[bytes, Process] = {}
    starts: dict[str, Start] = {}
    accounted_for: set[str] = set()
    bodies_of: dict[bytes, set[bytes]] = defaultdict(set)
    distinct_bodies: dict[bytes, bytes] = {}  # a large build repeats the same few thousand events millions of times
    last_file = os.fsencode(f"/{until_written}")
    for record in _read_records(log):
        token, _, body = record.partition(b"\0")
        letter = body[:1]
        if letter not in (_PROCESS, _STARTING, _NOT_STARTED, _SUCCEEDED):
            if until_written and body.endswith(last_file):
                break
            bodies_of[token].add(distinct_bodies.setdefault(body, body))
            continue
        text = os.fsdecode(body[1:])
        if letter == _STARTING:
            child_token, path, folder, *arguments = text.split("\0")
            starts[child_token] = Start(processes.get(token), path, folder, arguments)
        elif letter == _NOT_STARTED:
            accounted_for.add(text)
        elif letter == _SUCCEEDED and token in processes:
            processes[token].successful_children.add(text)
        elif letter == _PROCESS:
            program, called_as, folder, stdout, *arguments = text.split("\0")
            start_token, _, pid = token.decode().partition(".")
            if start := starts.get(start_token):
                processes[token] = Process(start, program, pid, folder, stdout, arguments)
                # A static program hands its token on to its own children, which have other names.
                if os.path.basename(called_as) == os.path.basename(start.path):
                    accounted_for.add(start_token)
    events = {body: _parse_event(body) for body in distinct_bodies}
    for token, process in processes.items():
        process.events = [event for event in map(events.get, bodies_of[token]) if event]
    return list(processes.values()), [start for token, start in starts.items() if token not in accounted_for]


def _parse_event(body: bytes) -> Event | None:
    letter, path = os.fsdecode(body[:1]), os.fsdecode(body[1:])
    try:
        return Event(Action(letter.upper()), path, was_found=letter.isupper())
    except ValueError:  # a kill or a full disk cut the record
        return None
