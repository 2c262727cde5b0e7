"""Runs any builder until its folder holds what a build from nothing would, and redoes no more than it must."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .._store.keys import digest_of
from .._trace.inputs import FILE_KINDS, Input, Kind, Snapshot, States, paths_of
from .._trace.jobs import Trace
from .builders.build_folder import NINJAS_OWN_FILES
from .builders.builder import Builder
from .environment import all_dependencies
from .job_graph import JobGraph
from .observed_run import ObservedRun, simplify_inputs

_NOT_FOUND = re.compile(r".*(?:No such file|No rule to make|no known rule|cannot find).*")


class Built(NamedTuple):
    states: States
    #: Nothing could be observed, so the build never counts as up to date.
    unobserved: bool
    #: All that the build rests on is in `states`, so the build cache may keep it.
    complete: bool


class Incremental:
    def __init__(self, builder: Builder, log: Log) -> None:
        build = builder.build
        self._builder, self._build, self._folder, self._log = builder, build, builder.folder, log
        self._run = ObservedRun(build, build.configuration.system, "build", log)
        self._graph = JobGraph(build)
        tools = [all_dependencies(build).id, build.configuration.toolchain]
        self._basis = digest_of([self._folder.basis, tools, str(build.project.root)])
        self._guessed_inputs: set[Input] = set()
        self._is_blind = self._used_network = False

    def build(self) -> Built:
        graph = self._graph
        self._undo_killed_run()
        while True:
            if graph.basis != self._basis:
                self._start_from_nothing()
            unchanged = self._undo_stale_jobs()
            try:
                self._run_builder(unchanged)
            except Error as error:
                if not (graph.has_job_that_ran_too_early() or self._misses_a_removed_file(error)):
                    raise
            if graph.pending:
                self._log.say("the build tool does not know of a change, so all is built again")
                graph.basis = ""
            elif not any(job.dirty for job in graph.jobs.values()):
                break
        now = self._run.take_snapshot(graph.outputs)
        states = {each: state for each, state in graph.states.items() if self._decides_rerun(each, state)}
        states = graph.prerequisites | states | now.states(self._guessed_inputs)
        is_complete = not (self._guessed_inputs or self._warn_of_edit_in_build_folder(now) or self._used_network)
        return Built(self._folder.add_source_states(states, now), self._is_blind, is_complete)

    def _is_tracked(self, path: str) -> bool:
        """Outputs elsewhere, such as temporary files and caches, only link one job to another."""
        return self._run.is_in_source(path) or self._run.is_in_build_folder(path)

    def _decides_rerun(self, each: Input, state: str) -> bool:
        if each.kind is Kind.OUTPUT:
            return state != MISSING and self._is_tracked(each.path)
        return each.kind not in FILE_KINDS or Input(Kind.OUTPUT, each.path) not in self._graph.states

    def _warn_of_edit_in_build_folder(self, now: Snapshot) -> bool:
        """Returns whether the build read a file that someone changed there, where a compiler's message leads them."""
        folder, outputs, shown = str(self._build.build_dir), self._graph.outputs, self._build.project.shown
        real_folder = os.path.realpath(folder)
        read = (path for path in paths_of(self._graph.states, Kind.CONTENT) - outputs if path.startswith(f"{folder}/"))
        for real_path in sorted(map(os.path.realpath, filter(os.path.isfile, read))):
            path = folder + real_path.removeprefix(real_folder)
            is_made = path in outputs or os.path.basename(path) in NINJAS_OWN_FILES
            if real_path.startswith(f"{real_folder}/") and not is_made and self._folder.is_edited(path, now):
                self._log.say(
                    f"warning: the build uses {shown(path)}, which was changed in the build folder and will be lost; "
                    f"make the change in {shown(self._build.source)}"
                )
                return True
        return False

    def _misses_a_removed_file(self, error: Error) -> bool:
        """The tool did not know that it must make the file again, as when its target is the folder around it."""
        complaints = re.sub(r"needed by \S+", "", " ".join(_NOT_FOUND.findall(str(error))))
        words = set(re.split(r"""[\s/:,'"`]+""", complaints))
        return any(os.path.basename(path) in words for paths in self._graph.pending.values() for path in paths)

    def _start_from_nothing(self) -> None:
        self._graph.reset("")
        self._graph.save()
        self._folder.empty()
        self._run.observer.remove_files()
        self._graph.reset(self._basis)

    def _undo_killed_run(self) -> None:
        """A killed run's jobs are not in the graph, so nothing that they wrote can stay."""
        if self._run.observer.events_file.exists():
            trace = self._run.read_trace()
            if trace.unobserved or not trace.processes:
                self._start_from_nothing()
            else:
                self._remove_outputs(trace.outputs)

    def _remove_outputs(self, paths: Collection[str]) -> None:
        protected = {*self._folder.protected_files(), str(self._build.build_dir)}
        in_build_folder = set(filter(self._run.is_in_build_folder, paths))
        for path in sorted(in_build_folder - protected, reverse=True):  # each folder after what it holds
            if os.path.isdir(path) and not os.path.islink(path):
                with suppress(OSError):  # other jobs have files in it
                    os.rmdir(path)
            else:
                fs.remove(Path(path))
        self._folder.invalidate(set(paths) - in_build_folder)

    def _undo_stale_jobs(self) -> list[os.stat_result]:
        """Returns the files that have not changed, whatever their times say."""
        graph, configuration = self._graph, self._build.configuration.id
        self._folder.fill()
        now = self._run.take_snapshot(graph.outputs, graph.states)
        for path in graph.outputs:
            if not self._is_tracked(path):  # a temporary file that is gone is no reason to run its job
                uses = {Input(kind, path) for kind in (Kind.OUTPUT, *FILE_KINDS)}
                graph.states |= now.states(uses & graph.states.keys())
        obsolete = set()
        if graph.jobs and graph.configuration != configuration:
            obsolete = self._builder.find_obsolete_jobs(graph.jobs.values())
        graph.configuration = configuration
        self._remove_outputs(graph.undo(graph.find_stale(now), obsolete))
        graph.save()
        self._folder.fill()  # a job may have written over a file that was put there
        changed = {*now.changed(graph.prerequisites), *now.changed(graph.states)}
        paths = paths_of({*graph.states, *graph.prerequisites} - changed, Kind.CONTENT) - graph.outputs
        return list(filter(None, (now.status(path) for path in paths if not self._folder.keeps_time_of(path))))

    def _run_builder(self, unchanged: list[os.stat_result]) -> None:
        run = self._run
        run.start(unchanged)
        run.finished_jobs = {job.id for job in self._graph.jobs.values() if job.finished and not job.parent}
        trace = None
        try:
            self._builder.compile(run, self._log)
            trace = run.finish()
            if trace.unobserved:
                self._builder.reveal_prerequisites(run)
                trace = run.finish()
        finally:  # what was finished before an error or a Ctrl-C is kept
            if trace or not fs.is_full(self._build.type_dir):
                self._record(trace or run.finish(), succeeded=trace is not None)
                run.observer.remove_files()

    def _record(self, trace: Trace, *, succeeded: bool) -> None:
        run, graph = self._run, self._graph
        outputs, inputs = graph.outputs | trace.outputs, trace.inputs
        now = run.take_snapshot(outputs, inputs)
        simpler = simplify_inputs(inputs, now, outputs)
        for job in trace.jobs.values():
            job.finished = job.finished or succeeded or job.id in run.finished_jobs
            job.inputs = {simpler[each] for each in job.inputs if each in simpler}
        states_of_run = graph.add(trace, now)
        self._used_network |= trace.events.used_network
        if succeeded:
            files = (path for path in trace.prerequisites - outputs if os.path.isfile(path))
            graph.prerequisites = now.states(
                Input(Kind.CONTENT, path) for path in files if not run.is_in_build_folder(path)
            )
            self._guessed_inputs = {each for each in run.guess_unobserved_inputs(trace) if each.path not in outputs}
            self._is_blind = trace.is_blind
        if trace.unobserved:
            graph.basis = ""  # we do not know what those programs wrote, so the next change starts from nothing
        graph.mark_dirty(run.find_edited(trace, states_of_run, outputs))
        graph.save()
