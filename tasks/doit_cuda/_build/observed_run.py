"""One observed run of a recipe's tools: what the run rests on, and what was edited while it ran."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .._core.process import Command, Result
from .._nvcc.phase_queue import Place
from .._trace import observer
from .._trace.event_filter import EventFilter
from .._trace.events import CHANGES, LogReader, parse_event
from .._trace.inputs import (
    FILE_KINDS,
    LISTING_KINDS,
    PATH_KINDS,
    Input,
    Kind,
    Snapshot,
    States,
    is_litter,
    paths_of,
    with_all_variables,
)
from .._trace.job_cache import JobCache
from .._trace.job_server import JobServer
from .._trace.jobs import Trace
from .._trace.running_build import RunningBuild
from . import strays
from .environment import sentinel_dir, tool_environment
from .fetches.step_fetches import StepFetches
from .hand_built import HandBuilt
from .plan import Build
from .sources import edits
from .sources.replaced_files import ReplacedFiles
from .sources.users_files import SECONDS_TO_DIE
from .systems import OUT_OF_SOURCE
from .users_paths import UsersPaths

_MOST_ROUNDS = 4
_LARGE_FILE = 4 << 20


class ObservedRun:
    """A round is any number of commands within `observing`. Rounds are repeated until no input was edited."""

    def __init__(self, build: Build, system: str, step: str, log: Log) -> None:
        self._build, self._step, self._log = build, step, log
        self.env = tool_environment(build, system)
        self._library = observer.compile_library(build.project)
        self._builds_in_users_source = step == "build" and system in OUT_OF_SOURCE and build.has_users_source
        self._events_file = build.type_dir / f"{step}.events"
        self.fetches = StepFetches(build, step, log)
        self._edit_count = 0
        self._touched: States = {}
        self._still_the_users: set[str] = set()
        self._users_paths = UsersPaths(build)

    def attempt(
        self, command: Command, cwd: Path, env: Mapping[str, str] | None = None, known_as: Command = ()
    ) -> Result:
        """Runs a command that may fail. `env` has more variables.

        `known_as` is the command without what differs from run to run and changes no result, such as a number of CPUs.
        """
        env = {**self.env, **(env or {})}
        token = f"D{os.urandom(6).hex()}"
        self.trace.expect_command(token)
        self._log.name_files = self._name_users_files
        if not self._library:
            return self._log.attempt(command, cwd=cwd, env=env)
        env |= self.fetches.list_variables(env)
        env |= observer.preloading(self._build.project, self._library, env, token, self._server, self._events_file)
        succeeded = False
        try:
            with self._server.serving(list(map(str, known_as or command))):
                result = self._log.attempt(command, cwd=cwd, env=env)
            succeeded = not result.code
        finally:
            self._server.end_command(succeeded=succeeded)
        self.fetches.check(succeeded=succeeded)
        return result

    def run(
        self, command: Command, cwd: Path, env: Mapping[str, str] | None = None, known_as: Command = (), verb: str = ""
    ) -> None:
        """As `attempt`, but a failure ends the step with "cannot VERB" and the command's own complaint."""
        result = self.attempt(command, cwd, env, known_as)
        if result.code:
            raise self._log.make_error(command, result, f"cannot {verb or self._step} {self._build.name}")

    def _name_users_files(self, messages: str) -> str:
        build = self._build
        everywhere = {str(build.build_dir), *(process.folder for process in list(self.trace.processes.values()))}
        folders = [*self._server.folders_of_failures, everywhere, [str(build.source_subdir)]]
        return self._users_paths.rename_in_messages(messages, folders)

    def ignore_folder(self, folder: str | Path) -> None:
        """The files in a folder that we ourselves made for a command are neither inputs nor outputs."""
        self.trace.events.ignored_folders += (str(folder),)

    def _make_filter(self) -> EventFilter:
        build = self._build
        return EventFilter([build.build_dir, build.project.work], sentinel_dir(build), self.env)

    @contextmanager
    def observing(self, versions: Mapping[str, str] | None = None, jobs: JobCache | None = None) -> Iterator[None]:
        """`versions` are those of the files in the build folder. With `jobs`, a job that has run before is replayed."""
        build = self._build
        users_edits = set(edits.find_edits(build)) if build.source != build.origin else set()
        if build.source == build.origin:
            ours = strays.list_unchanged(build)
            replaced_files = ReplacedFiles(build, lambda name: str(build.source / name) not in ours)
        else:
            replaced_files = ReplacedFiles(build, users_edits.__contains__)
        self.remove_events()
        self._events_file.touch(0o600)  # it holds the arguments of every program
        budget = build.plan.budget
        with open(self._events_file, "rb") as file, Place(budget.queue, budget.jobs, budget.memory) as place:
            self.trace = Trace(LogReader(file), self._make_filter(), versions or {})
            self.files = RunningBuild(build.project, self.trace, build.own_folders, fs.next_tick(build.type_dir))
            is_product = HandBuilt(build).is_product if self._builds_in_users_source else None
            self._server = JobServer(
                self.files, jobs, replaced_files.save, self.fetches.before_git, place.set_jobs, is_product
            )
            try:
                with self.fetches.following(self.trace):
                    yield
            except Error as error:
                error.args += self.fetches.explain_failure()
                raise
            finally:
                self.trace.catch_up()
                self.trace.end_job(self.trace.root)
                self.fetches.settle_network_use()
                self._still_the_users = replaced_files.drop_needless_copies(self._log)
                generated = {path.removeprefix(f"{build.source}/") for path in self.outputs if self.is_in_source(path)}
                edits.note_generated(build, generated - users_edits)
        if fs.is_full(build.type_dir):  # events are lost, and tools can exit 0 with files missing
            raise Error(f"cannot build {build.name}: no space is left on the disk.", "Free some and run again.")
        self._note_unobserved()
        self._note_what_ran(self._server)

    def _note_what_ran(self, server: JobServer) -> None:
        """The build tool's own output names the replayed jobs too, as if they had run."""
        if not server.replayed_within:
            return
        count = len(server.replayed_within)
        self._log.note(f"\ndoit-cuda replayed {count} of the jobs above. The jobs that really ran wrote:")
        outer_jobs = {*(job.parent for job in server.jobs_run), *server.replayed_within}
        changed = {path for job in server.jobs_run if job not in outer_jobs for path in job.changed}
        files = (path for path in sorted(changed) if self.files.is_inside(path) and os.path.isfile(path))
        self._log.note("\n".join(f"  {self._build.project.shown(path)}" for path in files) or "  nothing")

    def read_again(self, until_written: str) -> Trace:
        """Returns the start of the last round, up to the first event about a file of that name."""
        with open(self._events_file, "rb") as file:
            trace = self.trace.start_again(LogReader(file))
            trace.catch_up(until_written)
        trace.end_job(trace.root)
        return trace

    def note_files_of_killed_run(self) -> None:
        """The events of a killed run tell which files in the source are its own, and may be half written."""
        if not self._events_file.exists():
            return
        build, events = self._build, self._make_filter()
        killed_at = self._events_file.stat().st_mtime + SECONDS_TO_DIE
        existed: dict[str, bool] = {}
        with open(self._events_file, "rb") as file:
            for record in LogReader(file).read_new_records():
                event = parse_event(record.partition(b"\0")[2])
                if event and event.action in CHANGES and self.is_in_source(path := events.normalize(event.path)):
                    existed.setdefault(path, event.was_found)
        new = (path for path, was_there in existed.items() if not was_there and os.path.exists(path))
        made = [path for path in new if os.path.getmtime(path) < killed_at]
        strays.note(build, self._step, dict.fromkeys(made, MISSING))
        edits.note_generated(build, [path.removeprefix(f"{build.source}/") for path in made])

    def remove_events(self) -> None:
        self._events_file.unlink(missing_ok=True)

    @property
    def outputs(self) -> set[str]:
        """The paths that the last round changed, other than logs."""
        root = self.trace.root
        return {path for path in root.changed if not self.files.is_log(path)}

    def list_changes_outside(self) -> dict[str, str | None]:
        """Returns the outputs outside the build folder, each with the version that was there before."""
        paths = self.outputs - self._still_the_users
        return {path: self.trace.root.changed[path] for path in paths if not self.files.is_inside(path)}

    @property
    def inputs(self) -> set[Input]:
        """What the last round rests on, other than the files that it changed itself."""
        outputs = self.outputs
        inputs = with_all_variables(self.trace.root.inputs, self.env)
        listings = {each for each in inputs if each.kind in LISTING_KINDS and os.path.isdir(each.path)}
        return listings | {each for each in inputs if not _is_about(each, outputs)}

    def is_in_source(self, path: str) -> bool:
        """A source may be the project's own folder, with .work in it."""
        source = f"{self._build.source}/"
        return path.startswith(source) and not {".git", ".work"} & set(path.removeprefix(source).split("/"))

    def is_in_build_folder(self, each: Input) -> bool:
        return each.kind in PATH_KINDS and self.files.is_inside(each.path)

    @property
    def inputs_outside(self) -> set[Input]:
        return {each for each in self.inputs if not self.is_in_build_folder(each)}

    def take_output_states_outside(self) -> States:
        return {each: state for each, state in self.take_output_states().items() if not self.is_in_build_folder(each)}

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

    def take_states(self, inputs: Collection[Input]) -> States:
        """Returns the states of the fewest inputs that say as much as `inputs`."""
        now = self.take_snapshot(self.outputs, inputs)
        return now.states(simplify_inputs(inputs, now))

    def take_output_states(self) -> States:
        """Returns the states of all that the last round made, changed or removed, but for its temporary files."""
        changed = self.trace.root.changed
        states = self.take_snapshot(()).states(Input(Kind.OUTPUT, path) for path in self.outputs)
        return {each: state for each, state in states.items() if not state == changed[each.path] == MISSING}

    def was_edited(self, states: States) -> bool:
        """Whether an input may have changed after a tool looked at it. `states` are from after the round."""
        changed, start = self.trace.root.changed, self.files.start
        found, missed = self.trace.paths_looked_up(found=True), self.trace.paths_looked_up(found=False)

        def is_touched(each: Input, state: str) -> bool:
            if each.kind not in FILE_KINDS + LISTING_KINDS or each.path in changed or self.files.is_inside(each.path):
                return False
            if state == MISSING:
                return each.path in found and not any(str(parent) in changed for parent in Path(each.path).parents)
            try:
                status = os.stat(each.path)
                if status.st_ctime_ns < start:
                    return False
                if each.kind in LISTING_KINDS:
                    return self._has_new_entry(each.path)
            except OSError:
                return True
            return each.path in missed or (each.kind is Kind.CONTENT and stat.S_ISREG(status.st_mode))

        touched = {each: state for each, state in states.items() if is_touched(each, state)}
        # Something else may keep writing there. The same state twice running is no edit.
        edited = [each for each, state in touched.items() if self._touched.get(each) != state]
        self._touched = touched
        if not edited:
            return False
        self.note_edit(min(edited).path)
        return True

    def note_edit(self, path: str) -> None:
        """Says that another round follows, or raises an error if there have been too many."""
        name = self._build.project.shown(path)
        self._edit_count += 1
        if self._edit_count == _MOST_ROUNDS:
            raise Error(
                f"{name} keeps changing while {self._build.name} is built.",
                "Stop whatever writes that file, and run again.",
            )
        self._log.say(f"{name} changed during the build, which starts again")

    def _has_new_entry(self, folder: str) -> bool:
        ours = {*map(str, self._build.project.own_folders), *self.trace.root.changed}
        entries = (entry for entry in os.scandir(folder) if entry.path not in ours and not is_litter(entry.name))
        return any(entry.stat(follow_symlinks=False).st_ctime_ns >= self.files.start for entry in entries)

    def _note_unobserved(self) -> None:
        """Each program is named once in the life of the build folder."""
        named_file = self._build.type_dir / "unobserved.json"
        named = fs.load(named_file) or []
        new = sorted(self.trace.root.unobserved - set(named))
        if new:
            fs.save(named_file, named + new)
            if self.trace.processes:
                self._log.say(
                    f"note: the files that {', '.join(new)} reads cannot be observed, so it runs in every build"
                )
            else:
                self._log.say(
                    "note: the files that the build tools read cannot be observed, so every build is a full build"
                )


def _is_about(each: Input, paths: Collection[str]) -> bool:
    return each.kind in PATH_KINDS and each.path in paths


def simplify_inputs(inputs: Collection[Input], now: Snapshot) -> set[Input]:
    """Returns fewer inputs that say as much. Most lookups miss whole folders."""

    @cache
    def first_missing(path: str) -> str:
        parent = os.path.dirname(path)
        return path if parent == path or now.status(parent) else first_missing(parent)

    folders_of_files = set(map(os.path.dirname, paths_of(inputs, Kind.CONTENT)))
    simpler = set()
    for each in inputs:
        status = now.status(each.path) if each.kind in FILE_KINDS else None
        if each.kind in FILE_KINDS and not status:
            simpler.add(Input(Kind.EXISTENCE, first_missing(each.path)))
        elif not status or not stat.S_ISDIR(status.st_mode):
            simpler.add(each)
        elif each.path not in folders_of_files or os.path.islink(each.path):
            simpler.add(Input(Kind.EXISTENCE, each.path))
    return simpler
