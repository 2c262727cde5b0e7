"""Follows a build's log as it grows, and tells for each job what it read and what it changed.

A job is one command that we, make, Ninja or a Python backend started, with all its processes and the jobs below it.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from .._core.cache import MISSING
from .compiles import Compile, find_compile
from .event_filter import EventFilter
from .events import (
    CHANGES,
    LINK_TARGET,
    NOT_STARTED,
    PROCESS,
    STARTING,
    Action,
    Event,
    LogReader,
    Process,
    Streams,
    parse_event,
)
from .inputs import Input, Kind
from .links import Links
from .process_inputs import list_inputs

# These programs have a server do their work, which we do not see.
_CLIENTS = ("sccache", "docker", "podman", "bazel", "ssh", "icecc")
_IS_LAUNCHER = "L"  # the first letter of its token
_ONLY_MAKE_FOLDERS = ("mkdir", "install")
_TESTS_FOR_FOLDERS = ("sh", "dash", "bash", "test", "[")


@dataclass(eq=False)
class Job:
    parent: "Job | None" = None
    is_running: bool = True
    inputs: set[Input] = field(default_factory=set)
    #: The paths that it wrote, made or removed, each with the version that was there before, or None if unknown.
    changed: dict[str, str | None] = field(default_factory=dict)
    #: The folders that it made, or would have made if they had not been there.
    folders: set[str] = field(default_factory=set)
    #: The files that its own processes changed, and so may still be writing.
    being_written: set[str] = field(default_factory=set)
    #: The paths that other jobs changed while this one ran.
    changed_by_others: set[str] = field(default_factory=set)
    #: The names of its programs that could not be observed.
    unobserved: set[str] = field(default_factory=set)
    used_network: bool = False
    #: Its calls of compilers, and those of the jobs below it.
    compiles: set[Compile] = field(default_factory=set)
    #: One of its processes was killed, or was still at work after the job had ended.
    is_distrusted: bool = False
    #: Its processes whose inputs are not yet in `inputs`.
    processes: set[Process] = field(default_factory=set)

    def lineage(self) -> Iterator["Job"]:
        job: Job | None = self
        while job:
            yield job
            job = job.parent


class _Start(NamedTuple):
    parent: Process | None
    path: str
    arguments: list[str]

    @property
    def only_lists_libraries(self) -> bool:
        """ldconfig is static, but with this option it only lists the system's libraries."""
        return os.path.basename(self.path) in ("ldconfig", "ldconfig.real") and "-p" in self.arguments


@cache
def _is_written_in_go(program: str) -> bool:
    """Go makes its own system calls."""
    try:
        with open(program, "rb") as file:
            return b"Go\0\0" in file.read(4096)
    except OSError:
        return False


def _needs_new_folder(process: Process) -> bool:
    """Most programs are content to find a folder that they set out to make. Plain mkdir fails."""
    return process.name == "mkdir" and not any(word.startswith("-") and "p" in word for word in process.arguments)


class Trace:
    def __init__(self, reader: LogReader, events: EventFilter, versions: Mapping[str, str]) -> None:
        """`versions` has the version of each file that the build folder holds at the start."""
        self._reader, self.events = reader, events
        self.links = Links(events)
        #: The whole run, to which each job passes on what it read and changed.
        self.root = Job()
        #: The version of each file in the build folder, as far as it is known. Any change makes it unknown.
        self.versions = dict(versions)
        #: The tokens of the commands that we started.
        self.commands: list[str] = []
        self.processes: dict[str, Process] = {}
        self.inputs_of: dict[Process, set[Input]] = {}
        #: The paths that were only ever appended to, and that nothing had looked at before.
        self.appended: set[str] = set()
        #: The names of the programs that have used the network, and the hosts that offline=true has kept them from.
        self.network_users: set[str] = set()
        self.refused_hosts: set[str] = set()
        self._job_of: dict[Process, Job] = {}
        self._running: set[Job] = set()
        self._starts: dict[str, _Start] = {}
        self._unanswered_starts: dict[str, _Start] = {}
        self._meanings: dict[bytes, Event | Input | None] = {}
        self._other_inputs: dict[Process, set[Input]] = {}
        self._looked_at: set[str] = set()
        self._ccache_files: set[str] = set()
        self._recent_changes: set[str] = set()

    def start_again(self, reader: LogReader) -> "Trace":
        """Returns a new trace of the same commands, which need not work out again what each event means."""
        trace = Trace(reader, self.events, {})
        trace._meanings = self._meanings
        for token in self.commands:
            trace.expect_command(token)
        return trace

    def expect_command(self, token: str) -> None:
        """Announces the shell through which we start a command."""
        self.commands.append(token)
        self._starts[token] = self._unanswered_starts[token] = _Start(None, "/bin/sh", [])

    def catch_up(self, until_written: str = "") -> None:
        """Reads what is new in the log or, with `until_written`, only up to the first event about such a file."""
        last_file = os.fsencode(f"/{until_written}")
        for record in self._reader.read_new_records():
            token, _, body = record.partition(b"\0")
            letter = body[:1]
            if letter in (PROCESS, STARTING, NOT_STARTED):
                self._take_process_record(os.fsdecode(token), letter, os.fsdecode(body[1:]).split("\0"))
                continue
            if letter == LINK_TARGET:
                link, _, target = os.fsdecode(body[1:]).partition("\0")
                self.links.note(link, target)
                continue
            if until_written and body.endswith(last_file):
                return
            if body not in self._meanings:  # a large build repeats the same few thousand events millions of times
                event = parse_event(body)
                self._meanings[body] = event and self.events.interpret(event)
            meaning, process = self._meanings[body], self.processes.get(token.decode(errors="replace"))
            if meaning and process:
                self._take_event(process, meaning)

    def _take_process_record(self, token: str, letter: bytes, fields: list[str]) -> None:
        if letter == STARTING and len(fields) >= 2:
            child, path, *arguments = fields
            self._starts[child] = self._unanswered_starts[child] = _Start(self.processes.get(token), path, arguments)
        elif letter == NOT_STARTED:
            self._unanswered_starts.pop(fields[0], None)
        elif letter == PROCESS and (start := self._starts.get(token.partition(".")[0])) and len(fields) >= 6:
            program, called_as, folder, stdin, stdout, stderr, *arguments = fields
            start_token, _, pid = token.partition(".")
            program, folder = self.events.normalize(program), self.events.normalize(folder)
            streams, is_launcher = Streams(stdin, stdout, stderr), token.startswith(_IS_LAUNCHER)
            process = Process(start.parent, program, pid, folder, streams, arguments, is_launcher)
            self.processes[token] = process
            job = self._job_of[process] = self.job_of(start.parent)
            job.processes.add(process)
            # A static program hands its token on to its own children, which have other names.
            if os.path.basename(called_as) == os.path.basename(start.path):
                self._unanswered_starts.pop(start_token, None)
            if process.name in _CLIENTS or _is_written_in_go(program):
                self._note_unobserved(job, process.name)

    def job_of(self, process: Process | None) -> Job:
        """Returns the innermost job that the process belongs to, and that is still running."""
        job = self._job_of[process] if process else self.root
        while job.parent and not job.is_running:
            job.is_distrusted = True
            job = job.parent
        return job

    def _take_event(self, process: Process, meaning: Event | Input) -> None:
        job = self.job_of(process)
        job.processes.add(process)
        if isinstance(meaning, Event) and meaning.action is Action.MAKE_FOLDER and _needs_new_folder(process):
            meaning = Event(Action.ACCESS if meaning.was_found else Action.WRITE, meaning.path, meaning.was_found)
        if isinstance(meaning, Input):
            self._other_inputs.setdefault(process, set()).add(meaning)
            if meaning.kind is Kind.OFFLINE:
                self.refused_hosts.add(meaning.path)
        elif meaning.action is Action.CONNECT:
            job.used_network = True
            self.network_users.add(process.name)
        elif meaning.action is Action.FIND_CHILD_KILLED:  # a script may take that for a probe's answer, and go on
            job.is_distrusted = True
        elif process.name == "ccache" and not self._is_named_to_ccache(process, meaning.path):
            if meaning.action in CHANGES:
                self._ccache_files.add(meaning.path)
        elif meaning.path in self._ccache_files:
            return
        elif meaning.action not in CHANGES:
            process.events.add(meaning)
            self._looked_at.add(meaning.path)
        else:
            self.note_change(job, meaning)

    def _is_named_to_ccache(self, process: Process, path: str) -> bool:
        """ccache's other files are its own store. The preprocessor that it starts reads the sources."""
        words = {
            part for word in process.arguments for part in (word, word.partition("=")[2], word[1:], word[2:]) if part
        }
        return self.events.is_in_own_folder(path) or any(
            os.path.normpath(os.path.join(process.folder, word)) == path for word in words
        )

    def note_change(self, job: Job, event: Event) -> None:
        path, lineage = event.path, list(job.lineage())
        if event.action is Action.MAKE_FOLDER:
            for each in lineage:
                each.folders.add(path)
            if event.was_found:
                return
        if event.action is not Action.APPEND:
            self.appended.discard(path)
        elif path not in self.root.changed and path not in self._looked_at:
            self.appended.add(path)
        if event.action is not Action.MAKE_FOLDER:
            job.being_written.add(path)
        self._recent_changes.add(path)
        version = self.versions.pop(path, None)
        for each in lineage:
            each.changed.setdefault(path, version if event.was_found else MISSING)
        for other in self._running.difference(lineage):
            other.changed_by_others.add(path)
        if event.action is Action.RENAME_TO and os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):  # the folder was filled under another name
                self.note_change(job, Event(Action.RENAME_TO, os.path.join(path, name), was_found=False))

    def paths_looked_up(self, *, found: bool) -> set[str]:
        """Returns the paths that some process looked for and found, or else looked for in vain."""
        events = (each for each in self._meanings.values() if isinstance(each, Event) and each.was_found == found)
        return {event.path for event in events if event.action not in (*CHANGES, Action.GLOB) and event.path}

    def take_recent_changes(self) -> set[str]:
        """Returns the paths that were changed since the last call."""
        paths, self._recent_changes = self._recent_changes, set()
        return paths

    def _note_unobserved(self, job: Job, name: str) -> None:
        job.unobserved.add(name)
        self.versions.clear()  # it may have changed any file

    def start_job(self, process: Process) -> Job:
        """Makes a process, which has done nothing yet, the first of a new job."""
        outer = self.job_of(process)
        outer.processes.discard(process)
        job = self._job_of[process] = Job(outer, processes={process})
        for other in self._running.difference(outer.lineage()):
            job.changed_by_others |= other.being_written
        self._running.add(job)
        return job

    def forget(self, process: Process) -> None:
        """The process ends before it has done anything."""
        self.job_of(process).processes.discard(process)

    def end_job(self, job: Job) -> None:
        """Works out the job's inputs, and passes all that is known of it on to the job around it."""
        for inner in [each for each in self._running if each.parent is job]:
            self.end_job(inner)
        for token, start in list(self._unanswered_starts.items()):
            if self._is_part_of(start.parent, job):
                del self._unanswered_starts[token]
                if start.only_lists_libraries:
                    job.inputs.add(Input(Kind.CONTENT, "/etc/ld.so.cache"))
                else:
                    self._note_unobserved(job, os.path.basename(start.path))
        for process in job.processes:
            given = self._other_inputs.get(process, set())
            inputs = list_inputs(process, process.events, given, self.events.path_folders)
            inputs.update(list(self.links.follow(inputs)))
            if process.name not in _ONLY_MAKE_FOLDERS:  # as in `rm -rf`, it mattered whether the folder was there
                asks = process.name in _TESTS_FOR_FOLDERS
                looked_for = (event.path for event in process.events if asks or not event.was_found)
                inputs.update(Input(Kind.VERSION, path) for path in job.folders.intersection(looked_for))
            job.inputs |= inputs
            job.compiles.update(filter(None, [find_compile(process)]))
            if job is self.root or job.parent is self.root:
                self.inputs_of[process] = inputs
        job.processes = set()
        if job.parent:
            job.is_running = False
            self._running.discard(job)
            job.parent.inputs |= {each for each in job.inputs if not self._is_temporary_file(each, job)}
            job.parent.unobserved |= job.unobserved
            job.parent.used_network |= job.used_network
            job.parent.compiles |= job.compiles

    def _is_part_of(self, process: Process | None, job: Job) -> bool:
        return job is self.root or (process is not None and job in self._job_of[process].lineage())

    @staticmethod
    def _is_temporary_file(each: Input, job: Job) -> bool:
        return (
            each.kind is not Kind.VARIABLE and job.changed.get(each.path) == MISSING and not os.path.lexists(each.path)
        )
