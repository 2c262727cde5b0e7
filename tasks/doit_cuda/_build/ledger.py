"""What each job of a build read and wrote, and from that, what a change undoes.

Before the build tool starts, we remove all that was made from anything that has changed, whether or not the tool
knows of it. The tool then only has to make what is missing.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._core import fs
from .._core.cache import FOLDER, MISSING
from .._trace.jobs import BACKEND, BACKENDS_CMAKE, COMMAND, Trace
from .._trace.seen import CONTENT, EXISTENCE, OUTPUT, Seen, World

_FORMAT = 3
_BINARY = re.compile(r"\.(o|d|a|so(\.\d+)*)$")


@dataclass
class Entry:
    parent: str
    command: str
    inputs: set[str]
    outputs: set[str]
    finished: bool
    #: Its outputs are not to be trusted.
    spoilt: bool = False


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        saved = fs.load(path)
        saved = saved if saved and saved.get("format") == _FORMAT else {}
        #: Stands for all that no job shows, such as the compilers behind ccache. Another basis starts from nothing.
        self.basis: str = saved.get("basis", "")
        #: The id of the configuration whose commands the jobs were last held against.
        self.configuration: str = saved.get("configuration", "")
        self.seen: Seen = saved.get("seen", {})
        #: The files that the build tool itself compared in its last whole run.
        self.known: Seen = saved.get("known", {})
        #: Jobs whose outputs we removed, with those. If the tool does not run one again, it does not know that it must.
        self.owed: dict[str, list[str]] = saved.get("owed", {})
        #: For a job that was undone, the owed jobs whose outputs it had read.
        self._waiting: dict[str, list[str]] = saved.get("waiting", {})
        keys = list(self.seen)
        self.jobs = {
            key: Entry(parent, command, {keys[index] for index in inputs}, set(outputs), finished, spoilt)
            for key, (parent, command, inputs, outputs, finished, spoilt) in saved.get("jobs", {}).items()
        }

    def save(self) -> None:
        used = {key for job in self.jobs.values() for key in job.inputs} | {OUTPUT + path for path in self.outputs}
        self.seen = {key: state for key, state in self.seen.items() if key in used}
        index = {key: number for number, key in enumerate(self.seen)}
        jobs = {
            key: [
                job.parent,
                job.command,
                [index[each] for each in job.inputs],
                [*job.outputs],
                job.finished,
                job.spoilt,
            ]
            for key, job in self.jobs.items()
        }
        parts = {"basis": self.basis, "configuration": self.configuration, "seen": self.seen, "known": self.known}
        self._waiting = {key: owed for key, owed in self._waiting.items() if self.owed.keys() & owed}
        debts = {"owed": self.owed, "waiting": self._waiting}
        fs.save(self._path, {"format": _FORMAT, **parts, **debts, "jobs": jobs})

    def reset(self, basis: str) -> None:
        self.basis, self.seen, self.known, self.jobs = basis, {}, {}, {}
        self.owed, self._waiting = {}, {}

    @property
    def outputs(self) -> set[str]:
        return {path for job in self.jobs.values() for path in job.outputs}

    def is_finished(self, key: str) -> bool:
        return key in self.jobs and self.jobs[key].finished

    def stale(self, world: World) -> set[str]:
        changed = set(world.changed(self.seen))
        damaged = {key[1:] for key in changed if key[0] == OUTPUT}
        return {
            key
            for key, job in self.jobs.items()
            if job.spoilt or key == BACKEND or not (changed.isdisjoint(job.inputs) and damaged.isdisjoint(job.outputs))
        }

    def _ancestors(self, key: str) -> Iterator[str]:
        while key in self.jobs and (key := self.jobs[key].parent):
            yield key

    def root(self, key: str) -> str:
        return [key, *self._ancestors(key)][-1]

    def with_dependents(self, keys: Iterable[str]) -> set[str]:
        """These jobs, those that they started, and those that read or also wrote their outputs."""
        children, users = defaultdict(list), defaultdict(list)
        files = {path for path in self.outputs if self.seen.get(OUTPUT + path) != FOLDER}
        wanted = {kind + path: path for path in files for kind in (CONTENT, EXISTENCE)}
        for key, job in self.jobs.items():
            children[job.parent].append(key)
            for path in (*(job.outputs & files), *(wanted[each] for each in wanted.keys() & job.inputs)):
                users[path].append(key)
        found, pending = set(), list(keys)
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                # A backend writes most of its files again as they were. `settle` finds those that differ.
                outputs = () if key == BACKEND else self.jobs[key].outputs
                pending += [*children[key], *(user for path in outputs for user in users.pop(path, ()))]
        return found

    def _in_the_way(self, again: Collection[str]) -> set[str]:
        """The jobs of later commands that removed or rewrote a file which these jobs found, or could have."""
        roots = {key: self.root(key) for key in self.jobs}
        numbers = {key: int(root.removeprefix(COMMAND)) for key, root in roots.items() if root.startswith(COMMAND)}
        found = set()
        for number in {numbers[key] for key in again if key in numbers}:
            paths = {path for key in numbers if numbers[key] < number for path in self.jobs[key].outputs}
            paths |= {each[1:] for key in again if numbers.get(key) == number for each in self.jobs[key].inputs}
            files = {path for path in paths if self.seen.get(OUTPUT + path) != FOLDER}
            found |= {key for key in numbers if numbers[key] > number and files & self.jobs[key].outputs}
        return found

    def drop(self, stale: Collection[str], obsolete: Collection[str]) -> set[str]:
        """Forget these jobs and all that rests on them. Returns their outputs. `obsolete` ones will never run again."""
        dropped = self.with_dependents([*stale, *obsolete])
        while more := self._in_the_way(dropped) - dropped:
            dropped |= self.with_dependents(more)
        paths: set[str] = set()
        outermost_of = {key: [each for each in (key, *self._ancestors(key)) if each in dropped][-1] for key in dropped}
        for key, outermost in outermost_of.items():
            made = {path: self.seen.get(OUTPUT + path) for path in self.jobs[key].outputs}
            own = [path for path, state in made.items() if state not in (FOLDER, MISSING)]
            # One that wrote nothing may write something now, or fail.
            is_due = key in stale and self.jobs[key].finished and not made
            if (own or is_due) and outermost not in obsolete:
                self.owed.setdefault(outermost, []).extend(own)
            paths.update(path for path, state in made.items() if state != MISSING)
            for ancestor in self._ancestors(key):
                self.jobs[ancestor].finished = False
        makers = {CONTENT + path: key for key, owed in self.owed.items() for path in owed}
        for key, outermost in outermost_of.items():
            read = {makers[each] for each in makers.keys() & self.jobs[key].inputs} - {outermost}
            self._waiting[outermost] = sorted(read.union(self._waiting.get(outermost, ())))
        self.jobs = {key: job for key, job in self.jobs.items() if key not in dropped}
        return paths

    def failed_too_early(self) -> bool:
        """Whether a job failed that the tool started without first running one whose outputs it needs."""
        failed = (key for key, job in self.jobs.items() if not job.finished)
        return any(self.owed.keys() & self._waiting.get(key, ()) for key in failed)

    def enter(self, trace: Trace) -> None:
        """Add a run's jobs. Call `settle` next."""
        for key, job in trace.jobs.items():
            entry = Entry(job.parent.key if job.parent else "", job.command, job.inputs, job.outputs, job.finished)
            if old := self.jobs.get(key):
                # A job may leave its output alone if that would not change, and a tool looks only at what it rebuilds.
                entry.outputs |= {path for path in old.outputs if os.path.lexists(path)}
                entry.inputs |= old.inputs if job.runs_a_tool else set()
            entry.inputs -= {kind + path for path in entry.outputs for kind in (CONTENT, EXISTENCE)}
            entry.spoilt = not (job.finished or job.runs_a_tool)  # a tool sees to its own unfinished work
            if key == BACKENDS_CMAKE and old and old.command != job.command:
                entry.spoilt = True  # a -D that is gone lives on in its cache
            self.jobs[key] = entry
            self.owed.pop(key, None)
        if BACKEND in trace.jobs and trace.jobs[BACKEND].finished:
            self._forget_superseded(trace)

    def _forget_superseded(self, trace: Trace) -> None:
        """A backend changes its commands as it likes. If it still needed a binary, its build would have failed."""
        made = {
            path for key, job in trace.jobs.items() if key != BACKEND for path in job.outputs if os.path.isfile(path)
        }
        for key, job in list(self.jobs.items()):
            if key not in trace.jobs and job.parent and not made.isdisjoint(job.outputs):
                self._forget(key)
        self.owed = {
            key: paths
            for key, paths in self.owed.items()
            if not all(os.path.lexists(path) or _BINARY.search(path) for path in paths)
        }

    def _forget(self, key: str) -> None:
        for child in [each for each, job in self.jobs.items() if job.parent == key]:
            self._forget(child)
        self.jobs.pop(key, None)

    def settle(self, ran: Collection[str], world: World) -> None:
        """Take the world as it is now. A job that did not run, and saw it otherwise, is spoilt."""
        changed = {key for key in world.changed(self.seen) if key[0] != OUTPUT}
        for key, job in self.jobs.items():
            if key not in ran and not changed.isdisjoint(job.inputs):
                job.spoilt = True
        keys = {key for job in self.jobs.values() for key in job.inputs} | {OUTPUT + path for path in self.outputs}
        self.seen = world.states(keys)

    def spoil(self, edited: Collection[str]) -> None:
        for job in self.jobs.values():
            job.spoilt |= not job.inputs.isdisjoint(edited)
