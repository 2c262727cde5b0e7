"""One observed run of a recipe's tools: what it rested on, and what changed under its feet."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .._core.process import Command, Result
from .._trace import events, variables
from .._trace.jobs import Trace
from .._trace.observer import Observer
from .._trace.seen import CONTENT, EXISTENCE, LISTING, LISTINGS, VARIABLE, Seen, World, is_litter, path_of
from . import edits
from .environment import sentinel
from .plan import Build

_ROUNDS = 4
_LARGE = 4 << 20


class Watch:
    """Call `start`, `run` and `finish`, again until `edited` finds nothing."""

    def __init__(self, build: Build, log: Log, step: str, env: Mapping[str, str]) -> None:
        self._build, self._log, self.env = build, log, env
        self.events = build.variant_dir / f"{step}.events"
        #: Folders that we ourselves made for a command, and whose files are neither inputs nor outputs.
        self.passing: list[str] = []
        self._start = self._round = 0
        self._touched: Seen = {}
        self._files_before: set[str] = set()
        self._inside = (f"{build.build_dir}/", f"{build.install_dir}/")
        self._real = cache(os.path.realpath)

    def is_ours(self, path: str) -> bool:
        """Whether it is in a folder that holds only what the build makes, and not behind a link that leaves it."""
        if not f"{path}/".startswith(self._inside):
            return False
        folder, name = os.path.split(path)
        return f"{self._real(folder)}/{name}/".startswith(tuple(f"{self._real(each)}/" for each in self._inside))

    def is_in_source(self, path: str) -> bool:
        """A source may be the project's own folder, with .work in it."""
        source = f"{self._build.source}/"
        return path.startswith(source) and not {".git", ".work"} & set(path.removeprefix(source).split("/"))

    def start(self, *, again: bool = False) -> None:
        """`again` is for a second try that no edit caused."""
        self._round += not again
        if self._round > _ROUNDS:
            name = self._build.project.shown(path_of(next(iter(self._touched), f" {self._build.source}")))
            raise Error(f"{name} keeps changing while {self._build.name} is built.", "Run again when it is at rest.")
        if self._build.source != self._build.origin:
            self._files_before = edits.not_generated(self._build)
        self.observer = Observer(self._build.project, self.events, self._log)
        self._start = fs.next_tick(self._build.variant_dir)

    def run(self, job: str, command: Command, cwd: Path, env: Mapping[str, str] | None = None) -> Result:
        self._real.cache_clear()  # the command may make links
        return self.observer.run(job, command, cwd, {**self.env, **(env or {})})

    def trace(self, until_written: str = "") -> Trace:
        log = events.read(self.events, until_written=until_written)
        return Trace(log, self._build.project.work, sentinel(self._build), self.env, self.passing)

    def finish(self) -> Trace:
        """An output that the run only opened or tried to remove becomes an input."""
        if fs.is_full(self._build.variant_dir):  # events are lost, and tools can exit 0 with files missing
            raise Error(f"cannot build {self._build.name}: no space is left on the disk.", "Free some and run again.")
        trace = self.trace()
        untouched = {path for path in trace.outputs if not self._written(path)}
        for job in trace.jobs.values():
            job.inputs |= {CONTENT + path for path in job.outputs & untouched}
            job.outputs -= untouched
            for folder in filter(self.is_ours, job.renamed):  # what is in it was written under another name
                job.outputs |= {
                    os.path.join(above, name) for above, *lists in os.walk(folder) for name in chain(*lists)
                }
        source = f"{self._build.source}/"
        made = {path.removeprefix(source) for path in trace.outputs if self.is_in_source(path)}
        edits.note_generated(self._build, made - self._files_before)
        return trace

    def _written(self, path: str) -> bool:
        try:
            return os.lstat(path).st_ctime_ns >= self._start
        except OSError:
            return True

    def world(self, outputs: Iterable[str], keys: Iterable[str] = ()) -> World:
        """As it is now. The large files among `keys`, such as compilers, are read side by side."""
        project = self._build.project
        world = World(project, lambda: self.env, outputs)
        statuses = ((key, world.status(key[1:])) for key in keys if key[0] == CONTENT)
        large = [(key, found) for key, found in statuses if found and found.st_size > _LARGE]
        if unread := [key for key, found in large if not project.cache.is_known(key[1:], found)]:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(world.state, unread))
        return world

    def edited(self, trace: Trace, seen: Seen, outputs: Collection[str]) -> set[str]:
        """The keys of `seen` that may have changed after a tool looked. Call it after `seen` was taken."""
        touched = {key: state for key, state in seen.items() if self._is_touched(key, state, trace, outputs)}
        # Something else may keep writing there. The same state twice running is no edit.
        edited = {key for key, state in touched.items() if self._touched.get(key) != state}
        self._touched = touched
        if edited:
            self._log.say(
                f"{self._build.project.shown(path_of(min(edited)))} changed during the build, which starts again"
            )
        return edited

    def _is_touched(self, key: str, state: str, trace: Trace, outputs: Collection[str]) -> bool:
        path = path_of(key)
        if key[0] not in (CONTENT, EXISTENCE, *LISTINGS) or path in outputs or self.is_ours(path):
            return False
        if state == MISSING:
            return path in trace.found and not any(str(parent) in outputs for parent in Path(path).parents)
        try:
            status = os.stat(path)
            if status.st_ctime_ns < self._start:
                return False
            if key[0] in LISTINGS:
                entries = (each for each in os.scandir(path) if each.path not in outputs and not is_litter(each.name))
                ours = set(map(str, self._build.project.own_folders))
                return any(each.path not in ours and self._written(each.path) for each in entries)
        except OSError:
            return True
        return path in trace.missed or (key[0] == CONTENT and stat.S_ISREG(status.st_mode))

    def unseen_inputs(self, trace: Trace) -> set[str]:
        """What the programs that could not be observed may have read, at a cautious guess."""
        if not trace.unobserved:
            return set()
        build = self._build
        paths = {
            str(build.source / name) for name in build.listing(build.source) if not is_litter(os.path.basename(name))
        }
        keys = {LISTING + os.path.dirname(path) for path in paths}
        paths |= {path for job in trace.jobs.values() for path in job.known}
        for start in trace.unobserved:
            paths.update(trace.named_by(start))
            keys |= {VARIABLE + name for name in _names_in(os.path.join(start.folder, start.path), self.env)}
        self._say_once(sorted({os.path.basename(start.path) for start in trace.unobserved}), trace)
        return keys | {CONTENT + path for path in paths}

    def _say_once(self, programs: list[str], trace: Trace) -> None:
        said = self._build.variant_dir / "unobserved.json"
        if new := [name for name in programs if name not in (fs.load(said) or ())]:
            fs.save(said, [*(fs.load(said) or ()), *new])
            what = (
                "it is built from nothing each time" if sees_nothing(trace) else "any change in the source rebuilds all"
            )
            who = ", ".join(new) if trace.processes else "its tools"
            self._log.say(f"note: what {who} reads cannot be observed, so {what}")


def sees_nothing(trace: Trace) -> bool:
    """Whether the build tool itself went unobserved."""
    tools = ("cmake", "make", "gmake", "ninja")
    return any(not start.parent or os.path.basename(start.path) in tools for start in trace.unobserved)


def _names_in(program: str, env: Mapping[str, str]) -> set[str]:
    """The variables whose names a program holds."""
    with suppress(OSError), open(program, "rb") as file:
        content = file.read()
        names = {name.decode() for name in re.findall(rb"\0([A-Z][A-Z0-9_]{1,60})(?=\0)", content)}
        return set(filter(variables.counts, names | {name for name in env if os.fsencode(name) in content}))
    return set()


def fewest(keys: Iterable[str], world: World, outputs: Collection[str]) -> dict[str, str | None]:
    """For each key, one that says as much, or None if another implies it. Most lookups miss whole folders."""

    @cache
    def first_missing(path: str) -> str:
        parent = os.path.dirname(path)
        return path if parent == path or world.status(parent) else first_missing(parent)

    keys = set(keys)
    parents = {os.path.dirname(path_of(key)) for key in keys if key[0] == CONTENT}
    shorter: dict[str, str | None] = {}
    for key in keys:
        shorter[key] = key
        if key[0] not in (CONTENT, EXISTENCE) or (path := key[1:]) in outputs:
            continue
        if not (status := world.status(path)):
            shorter[key] = EXISTENCE + first_missing(path)
        elif stat.S_ISDIR(status.st_mode):
            shorter[key] = None if path in parents and not os.path.islink(path) else EXISTENCE + path
    return shorter
