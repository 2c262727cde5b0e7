"""Shows records, and turns their verdicts into an exit code."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _console
from .._benchmarks.suite import Suite
from .._measure.record import Record, exit_code
from . import terminal
from .prometheus import Gauges


def publish(suite: Suite, records: Iterable[Record], *, brief: bool = False, silent: bool = False) -> int:
    """With `brief`, only the nodes that did not pass get lines of their own."""
    project = suite.project
    summary, gauges = terminal.Summary(), Gauges([benchmark.name for benchmark in suite.own])
    for record in records:
        summary.add(record)
        if project.settings.prometheus:
            gauges.add(record)
        if project.settings.format == "json":
            _console.emit(record.to_json())
        if not silent and not (brief and record.verdict == "pass"):
            _console.say(terminal.describe(record, table=not brief))
    if brief or summary.verdicts.total() > 1:
        _console.say(f"\n{summary}")
    if project.settings.prometheus:
        try:
            gauges.write(project.root / project.settings.prometheus)
        except OSError as error:
            if summary.verdict != "fail":
                raise
            _console.warn(f"error: cannot write {project.settings.prometheus}: {error.strerror}.")
    return exit_code(summary.verdict)


def export(suite: Suite, records: Iterable[Record]) -> None:
    """To the Prometheus file alone."""
    if path := suite.project.settings.prometheus:
        gauges = Gauges([benchmark.name for benchmark in suite.own])
        for record in records:
            gauges.add(record)
        gauges.write(suite.project.root / path)
