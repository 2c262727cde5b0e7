"""One observed run of a recipe's tools: what the run rests on, and what was edited while it ran."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .._core.process import Command, Result
from .._trace.event_filter import EventFilter
from .._trace.events import read_log
from .._trace.inputs import FILE_KINDS, LISTING_KINDS, PATH_KINDS, Input, Kind, Snapshot, States, is_litter, paths_of
from .._trace.jobs import Trace
from .._trace.observer import Observer
from .._trace.script_variables import variable_inputs
from .environment import sentinel_dir, tool_environment
from .plan import Build
from .sources import edits

_MOST_ROUNDS = 4
_LARGE_FILE = 4 << 20


class ObservedRun:
    """A round is `start`, any number of commands, and `finish`. Rounds are repeated until no input was edited."""

    def __init__(self, build: Build, system: str, step: str, log: Log) -> None:
        self._build, self._step, self._log = build, step, log
        self.env = tool_environment(build, system)
        self.observer = Observer(build.project, build.type_dir / f"{step}.events", log)
        #: Folders that we ourselves made for a command, and whose files are neither inputs nor outputs.
        self.ignored_folders: list[str] = []
        #: The jobs whose commands have succeeded, in this round or with inputs that have not changed since.
        self.finished_jobs: set[str] = set()
        self._start_time = self._round = 0
        self._touched: States = {}
        self._source_files_before: set[str] = set()
        self._own_folders = (f"{build.build_dir}/", f"{build.install_dir}/")
        self._realpath = cache(os.path.realpath)

    def attempt(self, job: str, command: Command, cwd: Path, env: Mapping[str, str] | None = None) -> Result:
        """Runs a command that may fail. `job` is any name that is the same in each run; `env` has more variables."""
        self._realpath.cache_clear()  # the command may make links
        self.finished_jobs.discard(job)
        result = self.observer.run(job, command, cwd, {**self.env, **(env or {})})
        if not result.code:
            self.finished_jobs.add(job)
        return result

    def run(self, job: str, command: Command, cwd: Path, env: Mapping[str, str] | None = None) -> None:
        """As `attempt`, but a failure ends the step with the command's own complaint."""
        result = self.attempt(job, command, cwd, env)
        if result.code:
            raise self._log.make_error(command, result, f"cannot {self._step} {self._build.name}")

    def start(self, unchanged: Iterable[os.stat_result] = (), *, is_retry: bool = False) -> None:
        """make and Ninja are to see the `unchanged` files as old. A retry is a round that no edit caused."""
        build = self._build
        if not is_retry:
            self._round += 1
        if self._round > _MOST_ROUNDS:
            name = build.project.shown(min(self._touched).path if self._touched else build.source)
            raise Error(f"{name} keeps changing while {build.name} is built.", "Run again when it is at rest.")
        if build.source != build.origin:
            self._source_files_before = edits.list_not_generated(build)
        self.observer.start(unchanged)
        self._start_time = fs.next_tick(build.type_dir)

    def read_trace(self, until_written: str = "") -> Trace:
        processes, unobserved = read_log(self.observer.events_file, until_written=until_written)
        work, sentinel = self._build.project.work, sentinel_dir(self._build)
        return Trace(processes, unobserved, EventFilter(processes, work, sentinel, self.env, self.ignored_folders))

    def finish(self) -> Trace:
        build = self._build
        if fs.is_full(build.type_dir):  # events are lost, and tools can exit 0 with files missing
            raise Error(f"cannot build {build.name}: no space is left on the disk.", "Free some and run again.")
        trace = self.read_trace()
        # A file that the run only opened for writing, or tried to remove, is an input.
        unwritten = {path for path in trace.outputs if not self._was_written(path)}
        for job in trace.jobs.values():
            job.inputs |= {Input(Kind.CONTENT, path) for path in job.outputs & unwritten}
            job.outputs -= unwritten
            for folder in filter(self.is_in_build_folder, job.renamed_paths):  # it was filled under another name
                job.outputs.update(list_contents(folder))
        generated = {path.removeprefix(f"{build.source}/") for path in trace.outputs if self.is_in_source(path)}
        edits.note_generated(build, generated - self._source_files_before)
        return trace

    def is_in_build_folder(self, path: str) -> bool:
        """Whether a path is in a folder that holds only what the build makes, and not behind a link that leaves it."""
        if not f"{path}/".startswith(self._own_folders):
            return False
        folder, name = os.path.split(path)
        real_folders = tuple(f"{self._realpath(each)}/" for each in self._own_folders)
        return f"{self._realpath(folder)}/{name}/".startswith(real_folders)

    def is_in_source(self, path: str) -> bool:
        """A source may be the project's own folder, with .work in it."""
        source = f"{self._build.source}/"
        return path.startswith(source) and not {".git", ".work"} & set(path.removeprefix(source).split("/"))

    def is_own_product(self, each: Input, outputs: Collection[str]) -> bool:
        """Whether an input is about the build folder, or about a file that the run itself made."""
        if each.kind in FILE_KINDS and each.path in outputs:
            return True
        return each.kind in PATH_KINDS and self.is_in_build_folder(each.path)

    def take_snapshot(self, outputs: Iterable[str], inputs: Iterable[Input] = ()) -> Snapshot:
        """The large files among `inputs`, such as compilers, are read side by side at once."""
        project = self._build.project
        now = Snapshot(project, lambda: self.env, outputs)
        unread = []
        for path in paths_of(inputs, Kind.CONTENT):
            status = now.status(path)
            if status and status.st_size > _LARGE_FILE and not project.cache.is_known(path, status):
                unread.append(Input(Kind.CONTENT, path))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(now.state, unread))
        return now

    def take_states(self, inputs: Collection[Input], outputs: Collection[str]) -> States:
        """Returns the states of the fewest inputs that say as much as `inputs`."""
        now = self.take_snapshot(outputs, inputs)
        return now.states(set(simplify_inputs(inputs, now, outputs).values()))

    def find_edited(self, trace: Trace, states: States, outputs: Collection[str]) -> set[Input]:
        """Returns the inputs that may have changed after a tool looked at them. `states` are from after the run."""
        found, missed = trace.events.paths_looked_up(found=True), trace.events.paths_looked_up(found=False)

        def is_touched(each: Input, state: str) -> bool:
            if (
                each.kind not in FILE_KINDS + LISTING_KINDS
                or each.path in outputs
                or self.is_in_build_folder(each.path)
            ):
                return False
            if state == MISSING:
                return each.path in found and not any(str(parent) in outputs for parent in Path(each.path).parents)
            try:
                status = os.stat(each.path)
                if status.st_ctime_ns < self._start_time:
                    return False
                if each.kind in LISTING_KINDS:
                    return self._has_new_entry(each.path, outputs)
            except OSError:
                return True
            return each.path in missed or (each.kind is Kind.CONTENT and stat.S_ISREG(status.st_mode))

        touched = {each: state for each, state in states.items() if is_touched(each, state)}
        # Something else may keep writing there. The same state twice running is no edit.
        edited = {each for each, state in touched.items() if self._touched.get(each) != state}
        self._touched = touched
        if edited:
            self._log.say(f"{self._build.project.shown(min(edited).path)} changed during the build, which starts again")
        return edited

    def _has_new_entry(self, folder: str, outputs: Collection[str]) -> bool:
        ours = set(map(str, self._build.project.own_folders))
        paths = (entry.path for entry in os.scandir(folder) if not is_litter(entry.name))
        return any(self._was_written(path) for path in paths if path not in outputs and path not in ours)

    def _was_written(self, path: str) -> bool:
        try:
            return os.lstat(path).st_ctime_ns >= self._start_time
        except OSError:
            return True

    def guess_unobserved_inputs(self, trace: Trace) -> set[Input]:
        """Returns what the programs that could not be observed may have read, at a cautious guess."""
        if not trace.unobserved:
            return set()
        build = self._build
        paths = {str(build.source / name) for name in build.listing(build.source) if not is_litter(name)}
        inputs = {Input(Kind.LISTING, os.path.dirname(path)) for path in paths}
        paths |= trace.prerequisites
        for start in trace.unobserved:
            paths |= trace.events.files_in_arguments(start)
            inputs |= _variables_named_in(os.path.join(start.folder, start.path), self.env)
        self._note_unobserved(trace)
        return inputs | {Input(Kind.CONTENT, path) for path in paths}

    def _note_unobserved(self, trace: Trace) -> None:
        """Each program is named once in the life of the build folder."""
        named_file = self._build.type_dir / "unobserved.json"
        named = fs.load(named_file) or []
        new = sorted({os.path.basename(start.path) for start in trace.unobserved} - set(named))
        if new:
            fs.save(named_file, named + new)
            who = ", ".join(new) if trace.processes else "its tools"
            cost = "it is built from nothing each time" if trace.is_blind else "any change in the source rebuilds all"
            self._log.say(f"note: what {who} reads cannot be observed, so {cost}")


def list_contents(folder: str | Path) -> list[str]:
    """Returns the files, links and folders below a folder, each folder after what it holds."""
    walk = os.walk(folder, topdown=False)
    return [os.path.join(parent, name) for parent, folders, files in walk for name in (*files, *folders)]


def _variables_named_in(program: str, env: Mapping[str, str]) -> set[Input]:
    try:
        content = Path(program).read_bytes()
    except OSError:
        return set()
    names = {name.decode() for name in re.findall(rb"\0([A-Z][A-Z0-9_]{1,60})(?=\0)", content)}
    return variable_inputs(names | {name for name in env if os.fsencode(name) in content})


def simplify_inputs(inputs: Collection[Input], now: Snapshot, outputs: Collection[str]) -> dict[Input, Input]:
    """Maps each input to one that says as much, and leaves out those that others imply. Most miss whole folders."""

    @cache
    def first_missing(path: str) -> str:
        parent = os.path.dirname(path)
        return path if parent == path or now.status(parent) else first_missing(parent)

    folders_of_files = set(map(os.path.dirname, paths_of(inputs, Kind.CONTENT)))
    simpler = {}
    for each in inputs:
        if each.kind not in FILE_KINDS or each.path in outputs:
            simpler[each] = each
            continue
        status = now.status(each.path)
        if not status:
            simpler[each] = Input(Kind.EXISTENCE, first_missing(each.path))
        elif not stat.S_ISDIR(status.st_mode):
            simpler[each] = each
        elif each.path not in folders_of_files or os.path.islink(each.path):
            simpler[each] = Input(Kind.EXISTENCE, each.path)
    return simpler
