"""The files of a build that is under way: what a job finds now, and what a job that has ended found at its start."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .._core.cache import MISSING, is_aged
from .._project.project import Project
from .inputs import ENVIRONMENT_KINDS, PATH_KINDS, Input, Kind, Snapshot, States, with_all_variables
from .jobs import Job, Trace

_LISTINGS = (Kind.LISTING, Kind.GLOB)
_NOT_ABOUT_ONE_FILE = (*_LISTINGS, *ENVIRONMENT_KINDS)


class RunningBuild:
    def __init__(self, project: Project, trace: Trace, own_folders: Iterable[Path], start: int) -> None:
        """`own_folders` hold only what the build makes. `start` is the file system's time before the first command."""
        self._project, self.trace, self.start = project, trace, start
        self._own_folders = tuple(f"{folder}/" for folder in own_folders)
        # Compilers and headers are looked at once. That holds until a job leaves a change outside the own folders.
        self._outside_states: States = {}
        self._outside_changes: set[str] = set()
        self._outside_links = Snapshot(project)
        self._used_outside: set[Input] = set()

    def is_inside(self, path: str) -> bool:
        return f"{path}/".startswith(self._own_folders)

    def is_log(self, path: str) -> bool:
        """A file outside the build folder that is only appended to grows with each build, and is no result."""
        return path in self.trace.appended and not self.is_inside(path)

    def _real_path(self, path: str) -> str:
        return self.trace.events.normalize(os.path.realpath(path))

    def _is_outside(self, each: Input) -> bool:
        if each.kind not in PATH_KINDS or self.is_inside(each.path):
            return False
        real_path = self._outside_links.state(Input(Kind.REAL_PATH, each.path))
        return not self.is_inside(self.trace.events.normalize(real_path))

    def _forget_outside_if_changed(self) -> None:
        for path in self.trace.take_recent_changes():
            is_temporary = self.trace.root.changed.get(path) == MISSING and not os.path.lexists(path)
            if not (self.is_inside(path) or self.is_log(path)) and (not is_temporary or path in self._outside_changes):
                self._outside_changes.add(path)
                self._outside_states.clear()
                self._outside_links = Snapshot(self._project)

    def _state(self, each: Input, now: Snapshot) -> str:
        state = now.state(each)
        if self._is_outside(each):
            self._used_outside.add(each)
            if each.kind not in _LISTINGS:  # a listing leaves out the job's own outputs, so each job has another
                self._outside_states[each] = state
        elif each.kind is Kind.CONTENT and (status := now.status(each.path)) and is_aged(status.st_mtime_ns):
            return f"{state} aged"  # make decides otherwise once the file has its own time
        return state

    def list_edited(self) -> set[Input]:
        """Returns the inputs that someone else has touched since the start, so that we cannot tell what a job saw."""
        now, changed = Snapshot(self._project), self.trace.root.changed
        found = self.trace.paths_looked_up(found=True)

        def is_edited(path: str) -> bool:
            status = now.status(path)
            if not status:
                return path in found and not any(str(parent) in changed for parent in Path(path).parents)
            return status.st_ctime_ns >= self.start and not stat.S_ISDIR(status.st_mode)

        def has_other_entries(listing: Input) -> bool:
            folder = os.path.dirname(listing.path) if listing.kind is Kind.GLOB else listing.path
            status = now.status(folder)
            return bool(status and status.st_ctime_ns >= self.start and folder not in written_folders)

        written_folders = set(map(os.path.dirname, changed))
        listings = {each for each in self._used_outside if each.kind in _LISTINGS}
        touched = (each for each in self._used_outside - listings if each.path not in changed and is_edited(each.path))
        edited = {each for each in touched if self._real_path(each.path) not in changed}
        return edited.union(filter(has_other_entries, listings))

    def all_hold(self, states: States, env: Mapping[str, str], own_paths: Collection[str]) -> bool:
        self._forget_outside_if_changed()
        now, known = Snapshot(self._project, lambda: env, own_paths), self._outside_states
        return all((known.get(each) or self._state(each, now)) == state for each, state in states.items())

    def describe_start(self, job: Job, env: Mapping[str, str]) -> States | None:
        """Returns the states under which a job that has just ended would do the same again, or None if unknown."""
        self._forget_outside_if_changed()
        changed = {path: before for path, before in job.changed.items() if not self.is_log(path)}
        own_paths = changed.keys() | job.folders
        inputs = {each for each in job.inputs if each.path not in own_paths or each.kind in _NOT_ABOUT_ONE_FILE}
        if job.unobserved or self._overlapped_with_others(job, inputs, changed):
            return None
        now = Snapshot(self._project, lambda: env, filter(self.is_inside, own_paths))
        states = {
            each: self._outside_states.get(each) or self._state(each, now) for each in with_all_variables(inputs, env)
        }
        outside_folders = (path for path in job.folders if not self.is_inside(path) and os.path.isdir(path))
        states |= now.states(Input(Kind.EXISTENCE, path) for path in outside_folders)
        found_folders = (Input(Kind.VERSION, path) for path in job.folders.difference(changed))
        states |= now.states(job.inputs.intersection(found_folders))
        for path, before in changed.items():
            if self.is_inside(path):
                is_new_folder = path in job.folders and os.path.isdir(path) and before == MISSING
                if is_new_folder and Input(Kind.VERSION, path) not in job.inputs:
                    continue  # jobs that run side by side make the same folders, and whichever comes first does it
                if before is None:
                    return None
                states[Input(Kind.VERSION, path)] = before
            elif os.path.lexists(path):  # we put no file there ourselves, but the job need not run while it is there
                states |= now.states([Input(Kind.VERSION, path)])
            elif before != MISSING:
                return None
        return states

    def _overlapped_with_others(self, job: Job, inputs: set[Input], changed: Collection[str]) -> bool:
        """Whether another job changed something under this one, so that we cannot tell what this one saw."""
        others = {path for path in job.changed_by_others if not self.is_log(path) and path not in job.folders}
        if not others:
            return False
        listed = {os.path.dirname(path) for path in others}
        for each in inputs:
            if each.kind is Kind.GLOB or each.path in (listed if each.kind is Kind.LISTING else others):
                return True
        return not others.isdisjoint(changed)
