"""doit's console reporter, with a reason for each rerun and with errors on stderr."""

from __future__ import annotations

from typing import Any

from doit.exceptions import UnmetDependency
from doit.reporter import ConsoleReporter

from .._build import pipeline
from . import session
from .graph import STEP, is_ours, reasons


class Reporter(ConsoleReporter):  # type: ignore[misc]
    desc = "console output, with the reason for each rerun"
    _quiet = False

    def initialize(self, tasks: dict[str, Any], selected_tasks: list[str]) -> None:
        # Before a measurement, the build's being up to date is no news.
        self._quiet = any(name in ("run_bandwidth", "probe") for name in selected_tasks)

    def write(self, text: str) -> None:
        session.current.console.text.line(text.removesuffix("\n"))

    def execute_task(self, task: Any) -> None:
        if not is_ours(task):
            super().execute_task(task)
        elif STEP in task.meta:
            session.current.attempt(lambda: pipeline.announce(task.name, reasons.get(task.name, "")))

    def skip_uptodate(self, task: Any) -> None:
        if not (self._quiet and is_ours(task)):
            super().skip_uptodate(task)

    def add_failure(self, task: Any, fail: Any) -> None:
        if not (is_ours(task) and isinstance(fail, UnmetDependency)):
            super().add_failure(task, fail)
