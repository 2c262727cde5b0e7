"""The records of the log that observer.c writes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import BinaryIO, NamedTuple

# A record that starts with one of these letters is about a process, and not about what the process did.
PROCESS, STARTING, NOT_STARTED = b"P", b"X", b"x"
#: This record names a link that is about to change or has changed, and where the link leads.
LINK_TARGET = b"Y"
_END_OF_RECORD = b"\0\x1e\0"
MAKE, NINJA = ("make", "gmake"), ("ninja", "ninja-build")


class Action(str, Enum):
    """The values are the letters of the log, which are small there if the path was not there before."""

    READ = "R"
    LOAD_LIBRARY = "O"
    STAT = "S"
    ACCESS = "A"
    READ_LINK = "K"
    RESOLVE = "Q"
    LIST = "L"
    WALK = "T"
    GLOB = "G"
    WRITE = "W"
    APPEND = "B"
    RENAME_TO = "M"
    MAKE_FOLDER = "D"
    GET_VARIABLE = "V"
    CONNECT = "N"
    #: Offline, it was kept from a host.
    BE_REFUSED = "U"
    FIND_CHILD_KILLED = "Z"


CHANGES = (Action.WRITE, Action.APPEND, Action.RENAME_TO, Action.MAKE_FOLDER)


@dataclass(frozen=True, eq=False)
class Event:
    """Processes that did the same thing share one Event, so events are compared by identity, which is quick."""

    action: Action
    #: For GET_VARIABLE and BE_REFUSED, this is the name.
    path: str
    was_found: bool
    #: A start of the path, as the program gave it, that leads through a link and is resolved in `path`.
    resolved_start: str = ""


class Streams(NamedTuple):
    """The inodes of a process's standard streams."""

    stdin: str
    stdout: str
    stderr: str


@dataclass(eq=False)
class Process:
    #: None for the shell through which we start each command.
    parent: "Process | None"
    #: The executable, which for a script is its interpreter.
    program: str
    pid: str
    folder: str
    streams: Streams
    arguments: list[str]
    #: It is part of nvcc's launcher, whose own program and variables change no result.
    is_launcher: bool = False
    #: What it looked at and asked for. Its changes are dealt with as they come.
    events: set[Event] = field(default_factory=set)

    @cached_property
    def name(self) -> str:
        return os.path.basename(self.program)


class LogReader:
    """Reads a log that is still being written."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._unfinished = b""

    def read_new_records(self) -> Iterator[bytes]:
        while block := self._file.read(1 << 22):
            *records, self._unfinished = (self._unfinished + block).split(_END_OF_RECORD)
            yield from records


def parse_event(body: bytes) -> Event | None:
    letter, path = os.fsdecode(body[:1]), os.fsdecode(body[1:])
    try:
        return Event(Action(letter.upper()), path, was_found=letter.isupper())
    except ValueError:  # a full disk cut the record
        return None
