"""Shows records, exports them to Prometheus, and turns their verdicts into an exit code."""

import json
from collections.abc import Collection, Iterable
from itertools import chain

from .._core import console
from .._core.errors import UNHEALTHY, UNKNOWN
from .._evidence.fleet_status import FleetStatus
from .._evidence.runs import Runs
from .._model.record import Record
from . import csv_rows, terminal
from .prometheus import Gauges


def exit_code(verdict: str) -> int:
    return {"fail": UNHEALTHY, "unknown": UNKNOWN}.get(verdict, 0)


def _ascii_json(record: Record) -> str:
    """An output that is not UTF-8 would get Python's escapes, which are no JSON."""
    line = record.to_json()
    return line if line.isascii() else json.dumps(json.loads(line), separators=(",", ":"))


class Publisher:
    def __init__(self, runs: Runs, own_benchmarks: Collection[str]) -> None:
        self._runs, self._project = runs, runs.project
        self._own_benchmarks = own_benchmarks
        self._gauges = Gauges(own_benchmarks)

    def show(self, records: Iterable[Record], *, brief: bool = False, silent: bool = False) -> int:
        """Returns the exit code. With `brief`, only nodes that did not pass get lines; with `silent`, none does."""
        settings, summary = self._project.settings, terminal.Summary()
        for record in records:
            summary.add(record)
            if settings.format == "json":
                console.emit(_ascii_json(record))
            elif settings.format == "csv":
                console.emit(csv_rows.rows(record), csv_rows.HEADING)
            if record.replaced_by:
                continue
            if settings.prometheus:
                self._gauges.add(record)
            if not (brief or silent):
                console.say(terminal.describe(record))
            elif not silent and record.verdict != "pass":
                console.say(terminal.describe_briefly(record))
        if brief or summary.verdicts.total() > 1:
            console.say(f"\n{summary}")
        return exit_code(summary.verdict)

    def export(self) -> None:
        """Writes the Prometheus file for the records that were shown."""
        self._write(self._gauges)

    def export_fleet(self, records: Iterable[Record]) -> None:
        """Writes the Prometheus file for these records, whichever were shown."""
        gauges = Gauges(self._own_benchmarks)
        for record in records:
            gauges.add(record)
        self._write(gauges)

    def _write(self, gauges: Gauges) -> None:
        if not self._project.settings.prometheus:
            return
        path = self._project.root / self._project.settings.prometheus
        if rest := gauges.rest_of_fleet(path):
            status = FleetStatus(self._runs)
            gauges.add_verdicts(rest, chain(status.records(), status.unreadable()))
        gauges.write(path)
