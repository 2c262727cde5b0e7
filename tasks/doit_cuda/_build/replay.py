"""Runs a Python backend's recorded commands without it, and puts the files that they make again into its wheel."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .._core import fs
from .._core.log import Log
from .._trace.jobs import BACKEND, NINJAS_OWN, Trace
from .._trace.seen import CONTENT, World
from .._wheel import archive
from .ledger import Ledger
from .plan import Build
from .recording import THREADS, Activity, Command, NeedsBackend, Recording, changed_later, families, outermost
from .watch import Watch

# CMake takes a file for installed if their times are less than a second apart.
_ALWAYS = {"CMAKE_INSTALL_ALWAYS": "1"}


class Replay:
    """Each step raises NeedsBackend if the backend might have come to another wheel."""

    def __init__(self, build: Build, path: Path, ledger: Ledger, world: World) -> None:
        self._build, self._path, self._inside = build, path, f"{build.build_dir}/"
        self._ran: list[Command] = []
        recording = Recording.load(path)
        if not recording or BACKEND not in ledger.jobs or ledger.jobs[BACKEND].spoilt:
            raise NeedsBackend("its last run left no recording")
        if recording.configuration != build.configuration.id:
            raise NeedsBackend("the configuration changed")
        self._recording, self._read = recording, set(recording.read)
        outputs = ledger.outputs
        for key in world.changed(ledger.seen):
            is_source = key.startswith(CONTENT + self._inside) and key[1:] not in outputs and os.path.isfile(key[1:])
            if not is_source or key[1:] in self._read:
                raise NeedsBackend(world.describe(key, ledger.seen[key]))
        tools = {key for command in recording.commands for key in command.tools}
        stale = ledger.stale(world) - {BACKEND}
        if any(ledger.root(key) not in tools for key in ledger.with_dependents(stale, [BACKEND])):
            raise NeedsBackend("the edit reaches a program that cannot run without it")
        self._threads = recording.jobs // max(len(stale), 1) if recording.takes_threads else 1

    def run(self, watch: Watch, log: Log, wheel: Path, jobs: int, parallel: Mapping[str, str]) -> None:
        recording = self._recording
        if jobs != recording.jobs:  # they are in its commands
            raise NeedsBackend("the number of jobs changed")
        with self._scratch_folders():
            for command in recording.commands:
                if command.always or self._changed(command.paths):
                    self._run(command, watch, log, parallel)
                    self._renew_copies()
            for folder in recording.scratch:
                self._refuse_new(f"{folder}/{name}" for name in fs.walk(Path(folder)))
            self._renew_members(wheel)

    def conclude(self, trace: Trace) -> None:
        """An edit can lead a command to other files."""
        recording = self._recording
        self._refuse_new(filter(os.path.isfile, (path for path in trace.outputs if path.startswith(self._inside))))
        for command, activity in self._activities(trace):
            if lost := set(command.results) - activity.wrote:
                raise NeedsBackend(f"a command no longer makes {min(lost)}")
            if not command.tools:
                command.paths = sorted(
                    {*command.paths, *(each for each in activity.looked_at if each.startswith(self._inside))}
                )
        recording.save(self._path, World(self._build.project))

    def _activities(self, trace: Trace) -> list[tuple[Command, Activity]]:
        """Of the commands that ran, none of which may have come upon a file that the backend changes later."""
        groups = families(trace, outermost(trace)).values()
        if len(groups) != len(self._ran):
            raise NeedsBackend("a command could not be observed")
        found = [(command, Activity(trace, group)) for command, group in zip(self._ran, groups, strict=True)]
        for command, activity in found:
            if path := changed_later(command, activity.opened - activity.wrote, self._recording.written):
                raise NeedsBackend(f"a command now reads {path}, which it changes")
        return found

    @contextmanager
    def _scratch_folders(self) -> Iterator[None]:
        """Under their old names, which CMake has written into its scripts."""
        with ExitStack() as stack:
            for folder in map(Path, self._recording.scratch):
                try:
                    folder.mkdir(mode=0o700)
                except OSError as error:
                    raise NeedsBackend(f"{folder} cannot be made again ({error.strerror})") from None
                stack.callback(fs.remove, folder)
            yield

    def _changed(self, paths: Iterable[str]) -> list[str]:
        world, states = World(self._build.project), self._recording.states
        return [path for path in paths if world.state(CONTENT + path) != states.get(CONTENT + path)]

    def _run(self, command: Command, watch: Watch, log: Log, parallel: Mapping[str, str]) -> None:
        self._ran.append(command)
        env = {**watch.env, **parallel, **_ALWAYS, **command.variables}
        result = watch.run(BACKEND, command.arguments, Path(command.folder), env | self._with_threads(env))
        if result.code:
            if not command.tools:  # it may be a trial, whose failure the backend takes for an answer
                raise NeedsBackend(f"{command.arguments[0]} failed")
            self._activities(watch.trace())
            raise log.failure(command.arguments, result, f"cannot build {self._build.name}")

    def _with_threads(self, env: Mapping[str, str | None]) -> dict[str, str]:
        """The jobs that no other file needs go to nvcc, which then compiles for its architectures side by side."""
        own = [env.get(name) or "" for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")]
        if self._threads < 2 or THREADS.search(os.fsencode(" ".join(["", *own]))):
            return {}
        return {"NVCC_PREPEND_FLAGS": f"--threads {self._threads} {own[0]}".strip()}

    def _renew_copies(self) -> None:
        world = World(self._build.project)
        for origin, copies in self._recording.copies.items():
            for copy in copies:
                if os.path.isfile(origin) and world.state(CONTENT + origin) != world.state(CONTENT + copy):
                    with fs.replacing(Path(copy)) as scratch:
                        shutil.copy(origin, scratch)

    def _refuse_new(self, paths: Iterable[str]) -> None:
        """The backend might pack it, unless it is one of the build tools' own."""
        files = {path for path in paths if not (path.endswith(NINJAS_OWN) or "/CMakeFiles/" in path)}
        if new := files.difference(self._recording.made):
            raise NeedsBackend(f"a command made {min(new)}, which is new")

    def _renew_members(self, wheel: Path) -> None:
        recording = self._recording
        changed = self._changed(self._read.intersection(recording.made))
        # A link has changed with the file that it leads to, which is among them. A wheel holds a copy for each.
        changed = [path for path in changed if path in recording.members or not os.path.islink(path)]
        changed = [path for path in changed if not os.path.isdir(path)]
        for path in changed:
            if not (os.path.isfile(path) and path in recording.members):
                raise NeedsBackend(f"it does more with {path} than to copy it")
        self._path.unlink()  # until `conclude`, it does not describe the wheel
        with zipfile.ZipFile(wheel) as opened:
            entries = archive.read(opened)
            for path in changed:
                new = archive.of_file(Path(path))
                for name in recording.members[path]:
                    if new.digest != entries[name].digest and not self._was_packed_as_it_was(path):
                        raise NeedsBackend(f"it may rewrite {name}")
                    entries[name] = new._replace(mode=entries[name].mode)
            archive.write(wheel, entries, compress=False)

    def _was_packed_as_it_was(self, path: str) -> bool:
        """A temporary file was gone before we could compare it. To change a binary takes a program, which we see."""
        if not any(path.startswith(f"{folder}/") for folder in self._recording.scratch):
            return True
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
