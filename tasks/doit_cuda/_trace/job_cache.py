"""Keeps what each job of a build read and made, so that the next build can replay the job and need not run it.

Each build starts from a fresh build folder, and the build tool starts every command. A command is replayed only if all
that it read last time is the same at that moment. So a rerun gives what a build from nothing gives.
"""

import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import FOLDER, MISSING, is_aged
from .._project.project import Project
from .compiles import Compile
from .events import Action, Event
from .inputs import Input, Kind, Snapshot, States, from_rows, paths_of, to_rows
from .jobs import Job, Trace
from .running_build import RunningBuild

_FORMAT = 2


class Output(NamedTuple):
    """What a job left at one path in the build folder."""

    path: str
    #: MISSING, FOLDER, a link's version, or a file's digest, which is also the name of the file's copy.
    content: str
    mode: int = 0
    mtime_ns: int = 0
    #: The job gave the file an earlier time, as `cp -p` does.
    is_dated: bool = False


@dataclass(eq=False)
class JobRecord:
    #: A digest of the command and its folder.
    key: str
    inputs: States
    outputs: list[Output]
    #: The files that it left outside the build folder. They are among its inputs, as we cannot put them back.
    left_outside: list[str]
    used_network: bool
    compiles: list[Compile]
    #: The records of the jobs below this one, which are needed when this one has to run again.
    inner: list["JobRecord"] = field(default_factory=list)

    def with_inner(self) -> list["JobRecord"]:
        return [self, *(each for record in self.inner for each in record.with_inner())]


class JobCache:
    def __init__(self, project: Project, folder: Path) -> None:
        self._project, self._folder = project, folder
        self._index_file = folder / "index.json"
        self._records: dict[str, list[JobRecord]] = defaultdict(list)
        for record in self._load():
            self._records[record.key].append(record)
        #: The records that this run has replayed or made, by the job around them.
        self._used: dict[Job, list[JobRecord]] = defaultdict(list)
        self._made: dict[Job, JobRecord] = {}
        #: Each file that was replayed, with the time that it was given for the rest of the run.
        self._replayed: dict[str, tuple[Output, int]] = {}

    def replay(self, key: str, env: Mapping[str, str], outer: Job, build: RunningBuild) -> bool:
        """Puts a job's outputs in place and returns True, if some record of the job still holds."""
        for record in self._records.get(key, ()):
            own_paths = [output.path for output in record.outputs]
            if build.all_hold(record.inputs, env, own_paths) and self._restore(record.outputs, outer, build.trace):
                outer.inputs.update(record.inputs)
                for path in record.left_outside:
                    if is_aged(os.lstat(path).st_mtime_ns):  # it has had the job started, and is now up to date
                        os.utime(path)
                    build.trace.note_change(outer, Event(Action.WRITE, path, was_found=True))
                outer.used_network |= record.used_network
                outer.compiles.update(record.compiles)
                self._used[outer].append(record)
                return True
        return False

    def _restore(self, outputs: list[Output], outer: Job, trace: Trace) -> bool:
        """Changes nothing unless the outputs' folders are there, and all the copies are whole."""
        files = [output for output in outputs if stat.S_ISREG(output.mode)]
        made = {output.path for output in outputs if output.content == FOLDER}
        needed = {os.path.dirname(output.path) for output in outputs if output.content != MISSING} - made
        for folder in (*needed, *filter(os.path.lexists, made)):
            if not os.path.isdir(folder) or trace.events.normalize(os.path.realpath(folder)) != folder:
                return False
        if not all(
            self._project.cache.digest(str(self._folder / output.content)) == output.content for output in files
        ):
            return False
        for output in outputs:
            if stat.S_ISLNK(output.mode):
                trace.links.note(output.path, output.content)
            existed = os.path.lexists(output.path)
            if output.content == FOLDER:
                if not existed:
                    os.makedirs(output.path)
                    os.chmod(output.path, stat.S_IMODE(output.mode) | stat.S_IRWXU)
                trace.note_change(outer, Event(Action.MAKE_FOLDER, output.path, existed))
            elif existed or output.content != MISSING:
                self._put(output)
                trace.note_change(outer, Event(Action.WRITE, output.path, existed))
                trace.versions[output.path] = Snapshot.version_of(output.content, output.mode)
        return True

    def _put(self, output: Output) -> None:
        fs.remove(Path(output.path))
        if stat.S_ISLNK(output.mode):
            os.symlink(output.content, output.path)
        elif stat.S_ISREG(output.mode):
            shutil.copyfile(self._folder / output.content, output.path)
            os.chmod(output.path, stat.S_IMODE(output.mode))
            if output.is_dated:
                os.utime(output.path, ns=(output.mtime_ns, output.mtime_ns))
            else:
                self._replayed[output.path] = output, os.stat(output.path).st_mtime_ns

    def keep(self, key: str, env: Mapping[str, str], job: Job, build: RunningBuild, *, succeeded: bool) -> None:
        """Call this when a job has ended. The job gets a record if all that it did can be replayed."""
        assert job.parent
        inner = self._used.pop(job, [])
        inputs = build.describe_start(job, env) if key and succeeded else None
        outputs = None if inputs is None else self._store_outputs(job, build)
        if inputs is None or outputs is None:
            self._used[job.parent] += inner
            return
        left_outside = [
            path for path in paths_of(inputs, Kind.VERSION) & job.changed.keys() if not build.is_inside(path)
        ]
        record = JobRecord(key, inputs, outputs, left_outside, job.used_network, sorted(job.compiles), inner)
        self._made[job] = record
        self._used[job.parent].append(record)

    def _store_outputs(self, job: Job, build: RunningBuild) -> list[Output] | None:
        outputs = []
        for path in sorted(filter(build.is_inside, job.changed.keys() | job.folders)):  # a folder before its files
            if not os.path.lexists(path):
                outputs.append(Output(path, MISSING))
                continue
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                outputs.append(Output(path, FOLDER, status.st_mode))
                continue
            if stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.access(path, os.R_OK):
                content = self._store_file(path)
            else:
                return None
            outputs.append(Output(path, content, status.st_mode, status.st_mtime_ns, status.st_mtime_ns < build.start))
            build.trace.versions[path] = Snapshot.version_of(content, status.st_mode)
        # A later make compares their times, so files are put back in the order in which they were written.
        return [self._with_first_time(output) for output in sorted(outputs, key=lambda output: output.mtime_ns)]

    def _with_first_time(self, output: Output) -> Output:
        """A file that a job below this one replayed keeps the time at which it was really made."""
        replayed, time_in_run = self._replayed.get(output.path, (output, 0))
        return output._replace(mtime_ns=replayed.mtime_ns) if output.mtime_ns == time_in_run else output

    def _store_file(self, path: str) -> str:
        digest = self._project.cache.digest(path)
        copy = self._folder / digest
        if self._project.cache.digest(str(copy)) != digest:
            self._folder.mkdir(mode=0o700, exist_ok=True)  # the build may have made a file for its owner alone
            with fs.replacing(copy) as scratch:
                shutil.copyfile(path, scratch)
        return digest

    def save(self, edited: set[Input], *, is_whole_build: bool) -> None:
        """After a whole build, what that build had no use for is dropped. `edited` changed during the build."""
        for output, time_in_run in self._replayed.values():  # a file that is as it was gets its old time back
            with suppress(OSError):
                if os.lstat(output.path).st_mtime_ns == time_in_run:
                    os.utime(output.path, ns=(time.time_ns(), output.mtime_ns))
        records = [each for used in self._used.values() for record in used for each in record.with_inner()]
        if not is_whole_build:
            renewed = {record.key for record in records}
            records += [record for key, old in self._records.items() if key not in renewed for record in old]
        distrusted = {
            record for job, record in self._made.items() if job.is_distrusted or not edited.isdisjoint(record.inputs)
        }
        records = [record for record in dict.fromkeys(records) if distrusted.isdisjoint(record.with_inner())]
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._write_index(records)
        needed = {output.content for record in records for output in record.outputs} | {self._index_file.name}
        for path in self._folder.iterdir():
            if path.name not in needed:
                path.unlink()

    def _write_index(self, records: list[JobRecord]) -> None:
        """Most jobs share most of their inputs, so each input with its state is written once, and then numbered."""
        number_of: dict[tuple[Input, str], int] = {}
        position_of = {record: position for position, record in enumerate(records)}
        rows = []
        for record in records:
            numbers = [number_of.setdefault(item, len(number_of)) for item in record.inputs.items()]
            inner = [position_of[each] for each in record.inner if each in position_of]
            facts = [record.left_outside, record.used_network, record.compiles]
            rows.append([record.key, numbers, record.outputs, *facts, inner])
        fs.save(self._index_file, [_FORMAT, str(self._folder), to_rows(number_of), rows])

    def _load(self) -> Iterable[JobRecord]:
        saved = fs.load(self._index_file)
        if not saved or saved[:2] != [_FORMAT, str(self._folder)]:  # a project that was moved has other paths
            return []
        items, rows = from_rows(saved[2]), saved[3]
        records = []
        for key, numbers, outputs, left_outside, used_network, calls, _ in rows:
            inputs = dict(map(items.__getitem__, numbers))
            compiles = [Compile(folder, tuple(words)) for folder, words in calls]
            outputs = [Output(*each) for each in outputs]
            records.append(JobRecord(key, inputs, outputs, left_outside, used_network, compiles))
        for record, (*_, inner) in zip(records, rows, strict=True):
            record.inner = [records[position] for position in inner]
        return records
