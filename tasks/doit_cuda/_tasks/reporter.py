"""Our default reporter, and the overseer that follows a run through whichever reporter was chosen."""

from __future__ import annotations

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
from . import fleet_commands, measuring
from .action import Failure, Verdict
from .role import needed_by, role_of
from .session import Session


class Reporter(ConsoleReporter):  # type: ignore[misc]
    """Of our tasks, only the steps get a line: the others speak for themselves."""

    desc = "console output, with the reason for each rerun"
    _quiet = False

    def initialize(self, tasks: Mapping[str, Task], selected_tasks: list[str]) -> None:
        # Before a measurement, the build's being up to date is no news.
        roles = (role_of(task) for task in needed_by(selected_tasks, tasks).values())
        self._quiet = any(role and (role.benchmark or role.can_spare) for role in roles)

    def execute_task(self, task: Task) -> None:
        if not (role := role_of(task)) or role.step:
            super().execute_task(task)

    def skip_uptodate(self, task: Task) -> None:
        if not (self._quiet and role_of(task)):
            super().skip_uptodate(task)

    def skip_ignore(self, task: Task) -> None:
        if not (role_of(task) and task.name.startswith("_")):
            super().skip_ignore(task)


class Overseer:
    """Takes the lock, saves the state after each step, and gathers the exit code. All in doit's main process."""

    def __init__(self, session: Session, chosen: Any, outstream: TextIO | None, options: dict[str, Any]) -> None:
        """`chosen` is a reporter or its class. With no `outstream`, it writes to the terminal."""
        self._session = session
        is_text = isinstance(chosen, type) and issubclass(chosen, ConsoleReporter)
        terminal = session.console.text if is_text else session.console.records
        self._outstream = Stream(outstream) if outstream else terminal
        self._reporter = chosen(self._outstream, options) if isinstance(chosen, type) else chosen
        self._console = session.console
        if sys.stdout is not session.console.records.file:  # doit's JSON reporter gathers all that is printed
            session.take_console()
        self._tasks: Mapping[str, Task] = {}
        self._selected: dict[str, Task] = {}
        #: Tasks whose failure stops nothing; for `_spared`, it is no error either.
        self._tolerated: set[str] = set()
        self._spared: set[str] = set()
        self._running: dict[str, Task] = {}
        self._ignored: set[str] = set()
        self.last_failure_tolerated = False

    def initialize(self, tasks: Mapping[str, Task], selected_tasks: list[str]) -> None:
        self._tasks = tasks
        self._selected = needed_by(selected_tasks, tasks)
        roles = {name: role_of(task) for name, task in self._selected.items()}
        for name, role in roles.items():
            if role and role.keeps_going:
                self._tolerated |= needed_by([name], tasks).keys() - {name}
            if role and role.can_spare:
                self._spared |= needed_by(role.can_spare, tasks).keys() - self._selected.keys()
        if any(not role or role.writes for role in roles.values()):
            self._session.lock()
        if hasattr(self._reporter, "initialize"):
            self._reporter.initialize(tasks, selected_tasks)

    def get_status(self, task: Task) -> None:
        self._reporter.get_status(task)

    def execute_task(self, task: Task) -> None:
        self._running[task.name] = task
        self._reporter.execute_task(task)

    def _note_finished(self, task: Task) -> None:
        if (role := role_of(task)) and role.step == "build":
            self._session.built.add(role.build)

    def add_success(self, task: Task) -> None:
        self._running.pop(task.name, None)
        self._note_finished(task)
        if (role := role_of(task)) and role.step:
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
        spared = task.name in self._spared and not isinstance(error, UsageError)
        self.last_failure_tolerated = spared or task.name in self._tolerated
        if role and role.step and error:
            session.plan.errors[role.build] = error
        if error and spared:
            session.tell("warning", error)
        elif error:
            session.complain(error)
        elif not spared:
            session.note(fail.code if isinstance(fail, Verdict) else UNKNOWN)
        if role and isinstance(fail, UnmetDependency):  # the cause has been told
            fail.report = False
        self._reporter.add_failure(task, fail)

    def runtime_error(self, message: str) -> None:
        self._session.note(UNKNOWN)
        self._reporter.runtime_error(message)

    def cleanup_error(self, error: BaseFail) -> None:
        self._reporter.cleanup_error(error)

    def teardown_task(self, task: Task) -> None:
        self._reporter.teardown_task(task)

    def complete_run(self) -> None:
        for task in list(self._running.values()):  # doit's JSON reporter cannot end with a task under way
            self._reporter.add_failure(task, TaskError("interrupted", report=False))
        if self._session.exit_code and not signals.stopping.is_set():
            self._record_what_never_started()
        self._reporter.complete_run()
        self._session.console = self._console
        if lost := self._outstream.error or self._console.records.error:
            self._session.complain(Error(f"the output could not be written: {lost.strerror}."))

    def _record_what_never_started(self) -> None:
        # Now that the gates have added what they chose.
        for task in needed_by(self._selected, self._tasks).values():
            if not (role := role_of(task)) or task.executed or task.name in self._ignored:
                continue
            if role.benchmark:
                measuring.never_started(self._session, role.benchmark)
            elif role.on_fleet:
                fleet_commands.never_started(self._session)
