"""Our default reporter, and the supervisor that follows a run on behalf of whichever reporter was chosen."""

import sys
from collections.abc import Mapping
from typing import Any, TextIO

from doit import Globals
from doit.exceptions import BaseFail, TaskError, UnmetDependency
from doit.reporter import ConsoleReporter
from doit.task import Task

from .._core import signals
from .._core.console import Stream
from .._core.errors import UNKNOWN, Error, UsageError
from . import measuring
from .action import BadVerdict, Failure
from .role import is_ours, needed_by, role_of, roles_needed_by
from .session import Session


class Reporter(ConsoleReporter):  # type: ignore[misc]
    """Gives a line to the user's tasks and to our steps. Our other tasks speak for themselves."""

    desc = "console output, with the reason for each rerun"
    _will_measure = False

    def initialize(self, tasks: Mapping[str, Task], selected_tasks: list[str]) -> None:
        roles = roles_needed_by(selected_tasks, tasks)
        # Only checkup has optional dependencies, and it names its benchmark late.
        self._will_measure = any(role.benchmark or role.optional_deps for role in roles)

    def execute_task(self, task: Task) -> None:
        if role_of(task).step or not is_ours(task):
            super().execute_task(task)

    def skip_uptodate(self, task: Task) -> None:
        # Before a measurement, a build that is up to date is no news.
        if not (self._will_measure and is_ours(task)):
            super().skip_uptodate(task)

    def skip_ignore(self, task: Task) -> None:
        if not (is_ours(task) and task.name.startswith("_")):
            super().skip_ignore(task)


class Supervisor:
    """The reporter that doit is given, which hands every event on to the reporter that the user chose.

    The supervisor takes the project's lock, saves doit's state after each step, and gathers the exit code. A reporter
    is the place for that because doit calls it in the main process.
    """

    def __init__(self, session: Session, reporter: Any, outfile: TextIO | None, failure_verbosity: int) -> None:
        """`reporter` is a reporter or its class. With no `outfile`, the reporter writes to the terminal."""
        self._session = session
        self._console = session.console
        is_class = isinstance(reporter, type)
        if outfile:
            self._outstream = Stream(outfile)
        elif is_class and issubclass(reporter, ConsoleReporter):
            self._outstream = session.console.text
        else:
            self._outstream = session.console.records
        self._reporter = reporter(self._outstream, {"failure_verbosity": failure_verbosity}) if is_class else reporter
        if sys.stdout is not session.console.records.file:  # doit's JSON reporter has replaced it, to gather all text
            session.reopen_console()
        self._tasks: Mapping[str, Task] = {}
        self._needed: dict[str, Task] = {}
        self._running: dict[str, Task] = {}
        self._ignored: set[str] = set()
        #: The failure of one of these tasks is an error, but stops no other task.
        self._tolerated: set[str] = set()
        #: The failure of one of these tasks is only a warning.
        self._optional: set[str] = set()
        self.last_failure_is_tolerated = False

    def initialize(self, tasks: Mapping[str, Task], selected_tasks: list[str]) -> None:
        self._tasks = tasks
        self._needed = needed_by(selected_tasks, tasks)
        for name, task in self._needed.items():
            role = role_of(task)
            if role.keeps_going:
                self._tolerated |= needed_by([name], tasks).keys() - {name}
            if role.optional_deps:
                self._optional |= needed_by(role.optional_deps, tasks).keys() - self._needed.keys()
            if role.needs_lock:
                self._session.lock()
        if hasattr(self._reporter, "initialize"):
            self._reporter.initialize(tasks, selected_tasks)

    def get_status(self, task: Task) -> None:
        self._reporter.get_status(task)

    def execute_task(self, task: Task) -> None:
        self._running[task.name] = task
        self._reporter.execute_task(task)

    def _note_finished(self, task: Task) -> None:
        role = role_of(task)
        if role.step == "build":
            self._session.finished_builds.add(role.build)

    def add_success(self, task: Task) -> None:
        self._running.pop(task.name, None)
        self._note_finished(task)
        if role_of(task).step:
            Globals.dep_manager.backend.dump()
        self._reporter.add_success(task)

    def skip_uptodate(self, task: Task) -> None:
        self._note_finished(task)
        self._reporter.skip_uptodate(task)

    def skip_ignore(self, task: Task) -> None:
        self._ignored.add(task.name)
        self._reporter.skip_ignore(task)

    def add_failure(self, task: Task, fail: BaseFail) -> None:
        self._running.pop(task.name, None)
        session, role = self._session, role_of(task)
        error = fail.error if isinstance(fail, Failure) else None
        is_optional = task.name in self._optional and not isinstance(error, UsageError)
        self.last_failure_is_tolerated = is_optional or task.name in self._tolerated
        if role.step and error:
            session.plan.errors[role.build] = error
        if error and is_optional:
            session.show_once(f"warning: {error}")
        elif error:
            session.report_error(error)
        elif not is_optional:
            session.note_exit_code(fail.code if isinstance(fail, BadVerdict) else UNKNOWN)
        if role.is_ours and isinstance(fail, UnmetDependency):  # the cause was shown when the dependency failed
            fail.report = False
        self._reporter.add_failure(task, fail)

    def runtime_error(self, message: str) -> None:
        self._session.note_exit_code(UNKNOWN)
        self._reporter.runtime_error(message)

    def cleanup_error(self, error: BaseFail) -> None:
        self._reporter.cleanup_error(error)

    def teardown_task(self, task: Task) -> None:
        self._reporter.teardown_task(task)

    def complete_run(self) -> None:
        for task in list(self._running.values()):  # doit's JSON reporter cannot end with a task under way
            self._reporter.add_failure(task, TaskError("interrupted", report=False))
        if self._session.exit_code and not signals.stopping.is_set():
            # The gates have added dependencies since `initialize`.
            for task in needed_by(self._needed, self._tasks).values():
                if not task.executed and task.name not in self._ignored:
                    measuring.record_not_started(self._session, role_of(task))
        if self._session.locked:
            self._session.project.cache.save()
        self._reporter.complete_run()
        self._session.console = self._console
        if write_error := self._outstream.error or self._console.records.error:
            self._session.report_error(Error(f"the output could not be written: {write_error.strerror}."))


class ShouldContinue:
    """Stands in for doit's --continue, which doit tests after each failure.

    Bare `doit` and `doit bench` go on after some failures even without that option.
    """

    def __init__(self, supervisor: Supervisor, user_asked: bool) -> None:
        self._supervisor, self._user_asked = supervisor, user_asked

    def __bool__(self) -> bool:
        return self._user_asked or self._supervisor.last_failure_is_tolerated
