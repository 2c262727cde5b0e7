"""What a Python backend did, in a form that can be replayed: its build commands, and what became of their files.

A backend is taken as two parts. Its commands are the build tools, compilers and linkers that it starts. The rest is
its own code and all other programs. After an edit that the rest never read, the commands can run without it.
"""

from __future__ import annotations

import filecmp
import os
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path

from .._core import fs
from .._trace import events
from .._trace.events import Process
from .._trace.jobs import NINJAS_OWN, Trace, is_tool
from .._trace.seen import CONTENT, Seen, World
from .._wheel import archive
from .ledger import Entry, Ledger

_FORMAT = 1
_COMMANDS = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|clang(\+\+)?|nvcc|ar|strip)(-[\d.]+)?|ccache|g?make|ninja(-build)?")
THREADS = re.compile(rb"--threads|\s-t[\s=]?\d")
_PACKAGING = re.compile(r"\.whl$|\.(dist|egg)-info(/|$)")


class NeedsBackend(Exception):
    """Its argument is the reason, for the log."""


@dataclass
class Command:
    arguments: list[str]
    folder: str
    #: Those that the backend changed for it, with None for one that it removed.
    variables: dict[str, str | None]
    #: The jobs of the build tools that it runs.
    tools: list[str]
    #: True if it has tools, which know what to do, or uses a file that several commands write in turn.
    always: bool = True
    #: Any other runs when one of these files, which it read or wrote, has changed.
    paths: list[str] = field(default_factory=list)
    #: The files for the rest that it must write again whenever it runs.
    results: list[str] = field(default_factory=list)
    #: How many processes of the backend's run had started before it.
    moment: int = 0


@dataclass
class Recording:
    configuration: str
    jobs: int
    commands: list[Command]
    #: The files that the commands made.
    made: list[str]
    #: The files of the build folder or of `made` that the rest read.
    read: list[str]
    #: The files that the rest wrote or removed, each with the moment at which it last did.
    written: dict[str, int]
    #: For a file that a command made: the copies that the rest made of it, and its names in the wheel.
    copies: dict[str, list[str]]
    members: dict[str, list[str]]
    #: The temporary folders that the commands installed into.
    scratch: list[str]
    #: Whether nvcc may be given --threads.
    takes_threads: bool
    #: The files as they were when the wheel was last written.
    states: Seen = field(default_factory=dict)

    def save(self, path: Path, world: World) -> None:
        handed_over = {*self.read} & {*self.made}
        paths = handed_over.union(*(command.paths for command in self.commands))
        self.states = world.states(CONTENT + path for path in paths)
        fs.save(path, [_FORMAT, asdict(self)])

    @classmethod
    def load(cls, path: Path) -> Recording | None:
        version, fields = fs.load(path) or (None, None)
        if not fields or version != _FORMAT:
            return None
        return cls(**fields | {"commands": [Command(**each) for each in fields["commands"]]})


class Activity:
    """The files that some processes used."""

    def __init__(self, trace: Trace, processes: Iterable[Process]) -> None:
        by_letter = defaultdict(set)
        for event in set().union(*(process.events for process in processes)):
            by_letter[event[0]].add(event[1:])

        def paths(*letters: str) -> set[str]:
            return {trace.canonical(path) for letter in letters for path in by_letter[letter]}

        self.read = paths(events.READ)
        self.opened = self.read | paths(events.READ.lower())
        self.looked_at = self.opened | paths(events.STAT, events.STAT.lower())
        self.wrote = paths(events.WRITE, events.RENAMED)


def families(trace: Trace, heads: Iterable[Process]) -> dict[Process, list[Process]]:
    """Each of these processes, with all that descend from it."""
    found = {head: [head] for head in heads}
    head_of = {head: head for head in found}
    for process in trace.processes:
        if process not in found and (parent := process.start.parent) and (head := head_of.get(parent)):
            head_of[process] = head
            found[head].append(process)
    return found


def outermost(trace: Trace) -> list[Process]:
    """The commands that we started, each of which a shell of ours runs."""
    return [each for each in trace.processes if (shell := each.start.parent) and not shell.start.parent]


def changed_later(command: Command, opened: Iterable[str], written: Mapping[str, int]) -> str:
    """A file that the command needs and that is not as the backend had it then, or ""."""
    return next((path for path in sorted(opened) if written.get(path, 0) > command.moment), "")


def _is_command(process: Process, backend: Process) -> bool:
    name, arguments = os.path.basename(process.start.path), process.start.arguments
    is_piped = "-" in arguments or process.stdout != backend.stdout
    has_failed = process.pid not in backend.reaped  # and the backend took that for an answer
    if is_piped or has_failed or "--version" in arguments or len(arguments) > events.MOST_ARGUMENTS:
        return False
    return bool(_COMMANDS.fullmatch(name) or (name == "cmake" and {"--build", "--install"} & {*arguments}))


def _first_missing(path: str) -> str:
    parent = os.path.dirname(path)
    return path if os.path.exists(parent) else _first_missing(parent)


class Recorder:
    """Raises NeedsBackend if the commands cannot run without the rest."""

    def __init__(self, trace: Trace, ledger: Ledger, build_dir: Path) -> None:
        """`ledger` holds the jobs that did not have to run."""
        self._trace, self._ledger, self._inside = trace, ledger, f"{build_dir}/"
        self._backend = outermost(trace)[0]
        children = (each for each in trace.processes if each.start.parent is self._backend)
        self._families = families(trace, (each for each in children if _is_command(each, self._backend)))
        self._activities = {head: Activity(trace, family) for head, family in self._families.items()}
        self._written = self._written_by(self._outside(self._families))
        self._commands = {head: command for head in self._families if (command := self._command(head))}
        self._rest = self._outside(self._commands)

    def record(self, wheel: Path, configuration: str, jobs: int) -> Recording:
        if not (commands := list(self._commands.values())):
            raise NeedsBackend("it started no build command that can run alone")
        self._refuse_moves(since=commands[0].moment)
        made = self._made()
        read_anywhere = Activity(self._trace, self._rest).read
        read = self._of_the_build(read_anywhere, made)
        handed_over = made & read
        writers = Counter(path for head in self._commands for path in self._activities[head].wrote)
        origins = {path for path in handed_over - self._used(made) if writers[path] < 2 and not os.path.islink(path)}
        gone = {
            path for path in origins if not (path.startswith(self._inside) or os.path.exists(os.path.dirname(path)))
        }
        not_late = (path for path in read_anywhere | read if self._written.get(path, 0) <= commands[0].moment)
        _refuse_other_members(wheel, [*_by_content(wheel, not_late), *_by_path(wheel, gone)])
        for head, command in self._commands.items():
            activity = self._activities[head]
            command.results = sorted(activity.wrote & (gone if command.tools else handed_over))
            if not command.tools:
                command.paths = sorted(self._of_the_build(activity.looked_at | activity.wrote, handed_over))
                command.always = any(writers[path] > 1 for path in command.paths)
        return Recording(
            configuration=configuration,
            jobs=jobs,
            commands=commands,
            made=sorted(made),
            read=sorted(read),
            written=self._written,
            copies=_copies(origins, self._of_the_build(self._written, ()) - made),
            members=_unambiguous([*_by_content(wheel, origins), *_by_path(wheel, gone)]),
            scratch=sorted(set(map(_first_missing, gone))),
            takes_threads=self._takes_threads(),
        )

    def _outside(self, heads: Iterable[Process]) -> list[Process]:
        inside = {process for head in heads for process in self._families[head]}
        return [process for process in self._trace.processes if process not in inside]

    def _written_by(self, processes: Iterable[Process]) -> dict[str, int]:
        found: dict[str, int] = {}
        for process in processes:
            for event, moment in process.moments.items():
                path = self._trace.canonical(event[1:])
                if not (path.startswith("/dev/") or os.path.isdir(path) or path.endswith(NINJAS_OWN)):
                    found[path] = max(moment, found.get(path, 0))
        return found

    def _earlier_jobs(self, command: Command) -> list[Entry]:
        return [job for key, job in self._ledger.jobs.items() if self._ledger.root(key) in command.tools]

    def _command(self, head: Process) -> Command | None:
        """None if it counts among the rest: it only asks something of a compiler, or its files are gone."""
        trace, activity = self._trace, self._activities[head]
        jobs = (trace.job_of[process] for process in self._families[head] if is_tool(process))
        tools = sorted({job.key for job in jobs if not job.parent})
        arguments = [head.start.path, *head.start.arguments[1:]]
        command = Command(arguments, head.folder, head.start.variables, tools, moment=trace.processes.index(head))
        inputs = {key[1:] for job in self._earlier_jobs(command) for key in job.inputs if key[0] == CONTENT}
        changed = changed_later(command, (activity.opened | inputs) - activity.wrote, self._written)
        if changed and tools:
            raise NeedsBackend(f"it changed {changed} after {head.name} had read it")
        builds = tools or "--install" in arguments or any(map(os.path.isfile, activity.wrote))
        return command if builds and not changed and os.path.isdir(head.folder) else None

    def _refuse_moves(self, since: int) -> None:
        """We cannot tell a file that was moved from one that was removed. CMake moves only files of its own."""
        for process in self._rest:
            for event, moment in process.moments.items():
                is_move = event[0] == events.RENAMED and moment > since and process.name != "cmake"
                if is_move and not _PACKAGING.search(event):
                    raise NeedsBackend(f"it moved a file to {event[1:]}")

    def _takes_threads(self) -> bool:
        """Not if the project gives its own, or links device code, which we have not tried with threads."""
        processes = [process for head in self._commands for process in self._families[head]]
        earlier = (job for command in self._commands.values() for job in self._earlier_jobs(command))
        if any(each.name == "nvlink" for each in processes) or any(
            key.startswith(CONTENT) and key.endswith("/nvlink") for job in earlier for key in job.inputs
        ):
            return False
        read = Activity(self._trace, filter(is_tool, processes)).read
        rules = (path for path in read if path.startswith(self._inside) and os.path.isfile(path))
        texts = [Path(path).read_bytes() for path in rules if not path.endswith(NINJAS_OWN)]
        texts += [os.fsencode(" ".join(command.arguments)) for command in self._commands.values()]
        return not any(map(THREADS.search, texts))

    def _made(self) -> set[str]:
        paths: set[str] = set()
        for head, command in self._commands.items():
            paths.update(self._activities[head].wrote, *(job.outputs for job in self._earlier_jobs(command)))
        paths -= set(map(os.path.dirname, paths))  # folders, even if they are gone
        return {path for path in paths if not (os.path.isdir(path) or path.endswith(NINJAS_OWN))}

    def _of_the_build(self, paths: Iterable[str], others: Collection[str]) -> set[str]:
        """The files among them that are in the build folder or in `others`, and those that their links lead to."""
        found = {path for path in paths if path.startswith(self._inside) or path in others}
        found |= {self._trace.canonical(os.path.realpath(path)) for path in found}
        return {path for path in found if not os.path.isdir(path)}

    def _used(self, made: Collection[str]) -> set[str]:
        """What the rest may have done more with than to copy: it ran a program on it, loaded it or rewrote it."""
        programs = Activity(self._trace, (each for each in self._rest if each is not self._backend))
        paths = programs.read | set(map(self._trace.canonical, self._backend.loaded))
        for head, command in self._commands.items():
            outputs = self._activities[head].wrote.union(*(job.outputs for job in self._earlier_jobs(command)))
            lasting = (path for path in outputs if path.startswith(self._inside) or os.path.exists(path))
            paths |= {path for path in lasting if self._written.get(path, 0) > command.moment}
        return self._of_the_build(paths, made)


def _copies(origins: Iterable[str], candidates: Iterable[str]) -> dict[str, list[str]]:
    by_size = defaultdict(list)
    for path in candidates:
        if os.path.isfile(path) and not os.path.islink(path):
            by_size[os.path.getsize(path)].append(path)
    return _unambiguous(
        (origin, path)
        for origin in filter(os.path.isfile, origins)
        for path in by_size[os.path.getsize(origin)]
        if os.path.getsize(path) and filecmp.cmp(origin, path, shallow=False)
    )


def _by_content(wheel: Path, paths: Iterable[str]) -> list[tuple[str, str]]:
    """Each file with each member of the wheel that is a copy of it."""
    pairs = []
    with zipfile.ZipFile(wheel) as opened:
        by_size = defaultdict(list)
        for member in opened.infolist():
            by_size[member.file_size].append(member.filename)
        digest_of = cache(lambda name: archive.entry(partial(opened.open, name)).digest)
        for path in filter(os.path.isfile, paths):
            if (size := os.path.getsize(path)) and by_size[size]:
                digest = archive.of_file(Path(path)).digest
                pairs += [(path, name) for name in by_size[size] if digest_of(name) == digest]
    return pairs


def _by_path(wheel: Path, gone: Iterable[str]) -> list[tuple[str, str]]:
    """The same for files that are gone, by the longest end of their path."""
    with zipfile.ZipFile(wheel) as opened:
        names = set(opened.namelist())
    pairs = []
    for path in gone:
        parts = path.split("/")
        endings = ("/".join(parts[count:]) for count in range(len(parts)))
        pairs += [(path, name) for name in endings if name in names][:1]
    return pairs


def _refuse_other_members(wheel: Path, known: Iterable[tuple[str, str]]) -> None:
    """What the rest wrote after a command had run may be derived from that command's files."""
    with zipfile.ZipFile(wheel) as opened:
        names = {each.filename for each in opened.infolist() if each.file_size and not _PACKAGING.search(each.filename)}
    if others := names - {name for _, name in known}:
        raise NeedsBackend(f"it made {min(others)} itself, after its first build command")


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The places of each origin, less the origins that share a place."""
    places = defaultdict(list)
    for origin, place in sorted(pairs):
        places[origin].append(place)
    claims = Counter(place for each in places.values() for place in each)
    return {origin: each for origin, each in places.items() if all(claims[place] == 1 for place in each)}
