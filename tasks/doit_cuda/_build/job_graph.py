"""What each job of a build read and wrote, and from that, what a change undoes.

Before the build tool starts, we remove all that was made from anything that has changed, whether or not the tool
knows of it. The tool then only has to make what is missing.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from .._core import fs
from .._core.cache import FOLDER, MISSING
from .._trace.inputs import FILE_KINDS, Input, Kind, Snapshot, States, from_rows, paths_of, to_rows
from .._trace.jobs import BACKEND, BACKENDS_CMAKE, Job, Trace
from .plan import Build

#: With a number after it, this is the id of the job of one of a recipe's `commands`.
COMMAND = "command "
_FORMAT = 4
_BINARY = re.compile(r"\.(o|d|a|so(\.\d+)*)$")


def graph_file(build: Build) -> Path:
    return build.type_dir / "jobs.json"


class JobGraph:
    def __init__(self, build: Build) -> None:
        self._file = graph_file(build)
        saved = fs.load(self._file)
        if not saved or saved.get("format") != _FORMAT:
            saved = {}
        #: Stands for all that no job shows, such as the compilers behind ccache. Another basis starts from nothing.
        self.basis: str = saved.get("basis", "")
        #: The id of the configuration whose commands the jobs were last held against.
        self.configuration: str = saved.get("configuration", "")
        self.states = from_rows(saved.get("states", ()))
        #: The files that the build tool itself compared in its last whole run.
        self.prerequisites = from_rows(saved.get("prerequisites", ()))
        #: The jobs whose outputs we removed, with those outputs. The build tool has to run each of them again.
        self.pending: dict[str, list[str]] = saved.get("pending", {})
        #: For a job that was undone, the pending jobs whose outputs it had read.
        self._waits_for: dict[str, list[str]] = saved.get("waits_for", {})
        inputs = list(self.states)
        self.jobs: dict[str, Job] = {}
        for *fields, indexes, outputs in saved.get("jobs", ()):
            job = Job(*fields)
            job.inputs, job.outputs = {inputs[index] for index in indexes}, set(outputs)
            self.jobs[job.id] = job

    def save(self) -> None:
        in_use = self._inputs_and_outputs()
        self.states = {each: state for each, state in self.states.items() if each in in_use}
        self._waits_for = {job_id: others for job_id, others in self._waits_for.items() if self.pending.keys() & others}
        index_of = {each: index for index, each in enumerate(self.states)}  # most jobs share most of their inputs
        jobs = []
        for job in self.jobs.values():
            indexes = [index_of[each] for each in job.inputs]
            jobs.append([job.id, job.parent, job.command, job.finished, job.dirty, indexes, list(job.outputs)])
        document = {
            "format": _FORMAT,
            "basis": self.basis,
            "configuration": self.configuration,
            "states": to_rows(self.states),
            "prerequisites": to_rows(self.prerequisites),
            "pending": self.pending,
            "waits_for": self._waits_for,
            "jobs": jobs,
        }
        fs.save(self._file, document)

    def reset(self, basis: str) -> None:
        self.basis = basis
        self.states, self.prerequisites, self.jobs, self.pending, self._waits_for = {}, {}, {}, {}, {}

    @property
    def outputs(self) -> set[str]:
        return {path for job in self.jobs.values() for path in job.outputs}

    def _inputs_and_outputs(self) -> set[Input]:
        inputs = {each for job in self.jobs.values() for each in job.inputs}
        return inputs | {Input(Kind.OUTPUT, path) for path in self.outputs}

    def _output_state(self, path: str) -> str | None:
        return self.states.get(Input(Kind.OUTPUT, path))

    def find_stale(self, now: Snapshot) -> set[str]:
        changed = set(now.changed(self.states))
        damaged = paths_of(changed, Kind.OUTPUT)

        def is_stale(job: Job) -> bool:
            return job.dirty or job.id == BACKEND or bool(changed & job.inputs or damaged & job.outputs)

        return {job.id for job in self.jobs.values() if is_stale(job)}

    def _ancestors(self, job_id: str) -> Iterator[str]:
        while job_id in self.jobs and self.jobs[job_id].parent:
            job_id = self.jobs[job_id].parent
            yield job_id

    def _with_dependents(self, job_ids: Iterable[str]) -> set[str]:
        """Returns these jobs, those that they started, and those that read or also wrote their outputs."""
        children, users = defaultdict(list), defaultdict(list)
        files = {path for path in self.outputs if self._output_state(path) != FOLDER}
        uses_of_files = {Input(kind, path) for path in files for kind in FILE_KINDS}
        for job in self.jobs.values():
            children[job.parent].append(job.id)
            for path in (*(job.outputs & files), *(each.path for each in uses_of_files & job.inputs)):
                users[path].append(job.id)
        found, to_visit = set(), list(job_ids)
        while to_visit:
            job_id = to_visit.pop()
            if job_id in found:
                continue
            found.add(job_id)
            to_visit += children[job_id]
            # A backend writes most of its files again as they were. `add` finds those that differ.
            if job_id != BACKEND:
                for path in self.jobs[job_id].outputs:
                    to_visit += users.pop(path, ())
        return found

    def _find_interfering(self, rerun: Collection[str]) -> set[str]:
        """Returns the jobs of later commands that removed or rewrote a file which these jobs found, or could have."""
        number_of = {}
        for job_id in self.jobs:
            root = [job_id, *self._ancestors(job_id)][-1]
            if root.startswith(COMMAND):
                number_of[job_id] = int(root.removeprefix(COMMAND))
        found = set()
        for number in {number_of[job_id] for job_id in rerun if job_id in number_of}:
            paths: set[str] = set()
            for job_id, other_number in number_of.items():
                if other_number < number:
                    paths |= self.jobs[job_id].outputs
                elif other_number == number and job_id in rerun:
                    paths |= {each.path for each in self.jobs[job_id].inputs}
            files = {path for path in paths if self._output_state(path) != FOLDER}
            found |= {
                job_id for job_id in number_of if number_of[job_id] > number and files & self.jobs[job_id].outputs
            }
        return found

    def undo(self, stale: Collection[str], obsolete: Collection[str]) -> set[str]:
        """Forgets these jobs and all that rests on them, and returns their outputs. Obsolete jobs never run again."""
        undone = self._with_dependents([*stale, *obsolete])
        while more := self._find_interfering(undone) - undone:
            undone |= self._with_dependents(more)
        # A job that another job started runs again only through that job.
        outermost_of = {}
        for job_id in undone:
            outermost_of[job_id] = [each for each in (job_id, *self._ancestors(job_id)) if each in undone][-1]
        outputs: set[str] = set()
        for job_id, outermost in outermost_of.items():
            job = self.jobs[job_id]
            files = [path for path in job.outputs if self._output_state(path) not in (FOLDER, MISSING)]
            # A job that wrote nothing may write something now, or fail.
            is_due = job_id in stale and job.finished and not job.outputs
            if (files or is_due) and outermost not in obsolete:
                self.pending.setdefault(outermost, []).extend(files)
            outputs.update(path for path in job.outputs if self._output_state(path) != MISSING)
            for ancestor in self._ancestors(job_id):
                self.jobs[ancestor].finished = False
        maker_of = {Input(Kind.CONTENT, path): job_id for job_id, paths in self.pending.items() for path in paths}
        for job_id, outermost in outermost_of.items():
            makers = {maker_of[each] for each in maker_of.keys() & self.jobs[job_id].inputs} - {outermost}
            self._waits_for[outermost] = sorted(makers.union(self._waits_for.get(outermost, ())))
        self.jobs = {job_id: job for job_id, job in self.jobs.items() if job_id not in undone}
        return outputs

    def has_job_that_ran_too_early(self) -> bool:
        """Whether a job failed that the tool started without first running one whose outputs it needs."""
        failed = (job for job in self.jobs.values() if not job.finished)
        return any(self.pending.keys() & self._waits_for.get(job.id, ()) for job in failed)

    def add(self, trace: Trace, now: Snapshot) -> States:
        """Takes in the jobs of a run, and the files as they are after it. Returns the states of those jobs' inputs."""
        for job in trace.jobs.values():
            self._add_job(job)
        if BACKEND in trace.jobs and trace.jobs[BACKEND].finished:
            self._forget_superseded(trace)
        # A job that did not run, and whose input the run has changed, has to run again.
        changed = {each for each in now.changed(self.states) if each.kind is not Kind.OUTPUT}
        self.mark_dirty(changed, but=trace.jobs)
        self.states = now.states(self._inputs_and_outputs())
        return now.states(trace.inputs)

    def _add_job(self, job: Job) -> None:
        job.dirty = not (job.finished or job.runs_build_tool)  # a tool sees to its own unfinished work
        if old := self.jobs.get(job.id):
            # A job may leave its output alone if that would not change, and a tool looks only at what it rebuilds.
            job.outputs |= set(filter(os.path.lexists, old.outputs))
            if job.runs_build_tool:
                job.inputs |= old.inputs
            if job.id == BACKENDS_CMAKE and old.command != job.command:
                job.dirty = True  # a -D that is gone lives on in CMake's cache
        job.inputs -= {Input(kind, path) for path in job.outputs for kind in FILE_KINDS}
        self.jobs[job.id] = job
        self.pending.pop(job.id, None)

    def _forget_superseded(self, trace: Trace) -> None:
        """A backend changes its commands as it likes. If it still needed a binary, its build would have failed."""
        jobs_below = (job for job in trace.jobs.values() if job.id != BACKEND)
        made = {path for job in jobs_below for path in job.outputs if os.path.isfile(path)}
        for job in list(self.jobs.values()):
            if job.id not in trace.jobs and job.parent and made & job.outputs:
                self._forget(job.id)
        for job_id, paths in list(self.pending.items()):
            if all(os.path.lexists(path) or _BINARY.search(path) for path in paths):
                del self.pending[job_id]

    def _forget(self, job_id: str) -> None:
        for child in [job for job in self.jobs.values() if job.parent == job_id]:
            self._forget(child.id)
        self.jobs.pop(job_id, None)

    def mark_dirty(self, changed: set[Input], but: Collection[str] = ()) -> None:
        for job in self.jobs.values():
            if job.id not in but and changed & job.inputs:
                job.dirty = True
