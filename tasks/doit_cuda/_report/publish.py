"""Shows records, exports them to Prometheus, and turns their verdicts into an exit code."""

import json
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from .._core import console, node_sets
from .._core.errors import UNHEALTHY, UNKNOWN
from .._evidence.fleet_status import FleetStatus
from .._evidence.runs import Runs
from .._model.fault import Fault
from .._model.finding import Finding
from .._model.record import Record
from . import csv_rows, prometheus, terminal
from .prometheus import Gauges


def exit_code(verdict: str) -> int:
    return {"fail": UNHEALTHY, "unknown": UNKNOWN}.get(verdict, 0)


def _ascii_json(record: Record) -> str:
    """An output that is not UTF-8 would get Python's escapes, which are no JSON."""
    line = record.to_json()
    return line if line.isascii() else json.dumps(json.loads(line), separators=(",", ":"))


class Publisher:
    def __init__(
        self, runs: Runs, own_benchmarks: Collection[str], join_names: terminal.JoinNames = node_sets.fold
    ) -> None:
        self._runs, self._project, self._join_names = runs, runs.project, join_names
        self._own_benchmarks = own_benchmarks
        self._gauges = Gauges(own_benchmarks)
        #: What the latest summary's `Verdict:` line said.
        self.shown_outcome = ""

    def show(
        self, records: Iterable[Record], *, brief: bool = False, silent: bool = False, is_one_check: bool = False
    ) -> int:
        """Returns the exit code. With `brief`, only nodes that did not pass get lines; with `silent`, none does.

        With `is_one_check`, the records are parts of one check of each node, and share its verdict.
        """
        settings, summary = self._project.settings, terminal.Summary(self._join_names)
        faults_shown: set[str] = set()
        problems_shown: set[tuple[str, str]] = set()
        for record in records:
            summary.add(record)
            if settings.format == "json":
                console.emit(_ascii_json(record))
            elif settings.format == "csv":
                console.emit(csv_rows.rows(record), csv_rows.HEADING)
            if record.replaced_by:
                continue
            if settings.prometheus:
                self._gauges.add(record if not record.time else replace(record, host=self._name_of(record.node)))
            shown = replace(record, findings=[each for each in record.findings if each.fault not in faults_shown])
            faults_shown.update(each.fault for each in record.findings if each.fault and is_one_check)
            if not (brief or silent):
                console.say(terminal.describe(shown, is_part=is_one_check))
            elif not silent and is_one_check:
                self._show_new_problems(shown, problems_shown)
            elif not silent and (shown.problems or record.own_verdict != "pass"):
                console.say(terminal.describe_briefly(shown))
        if brief or (summary.runs > 1 and not silent):
            console.say(f"\n{summary}")
            self.shown_outcome = summary.outcome
        return exit_code(summary.verdict)

    def _show_new_problems(self, record: Record, shown: set[tuple[str, str]]) -> None:
        """Leaves out what another check of the node has said, and a fault whose own check is yet to be shown."""

        def is_new(finding: Finding) -> bool:
            opener = self._runs.ledger.opened_by.get((record.node, finding.kind), record.check)
            return (record.node, finding.message) not in shown and (not finding.fault or opener == record.check)

        if problems := list(filter(is_new, record.problems)):
            shown.update((record.node, each.message) for each in problems)
            console.say(terminal.describe_briefly(replace(record, findings=problems)))

    def _name_of(self, node: str) -> str:
        return self._runs.ledger.nodes.name_of(node)

    def export(self) -> None:
        """Writes the Prometheus file for the records that were shown."""
        self._write(self._gauges)

    def export_live(self) -> None:
        """The same, with the latest stored run of each other check of those nodes."""
        if self._project.settings.prometheus:
            self._add_stored(self._gauges.nodes)
            self.export()

    def export_listed(self, nodes: Collection[str]) -> None:
        """Writes these nodes' series anew, if the Prometheus file has them or there is no such file."""
        if not self._project.settings.prometheus:
            return
        listed = {self._name_of(host) for _, host in prometheus.keys_in(self._path)}
        if chosen := listed.intersection(nodes) if listed else nodes:
            self._add_stored(chosen)
            self.export()

    def _add_stored(self, nodes: Collection[str]) -> None:
        status = FleetStatus(self._runs, only=nodes)
        keys = [key for key in status.keys if not self._gauges.has(key)]
        for record in sorted(status.records(keys), key=lambda each: each.time, reverse=True):
            self._gauges.add(record, is_older=True)

    def export_fleet(self, records: Iterable[Record]) -> None:
        """Writes the Prometheus file for these records, whichever were shown."""
        gauges = Gauges(self._own_benchmarks)
        for record in records:
            gauges.add(record)
        self._write(gauges)

    @property
    def _path(self) -> Path:
        return self._project.root / str(self._project.settings.prometheus)

    def _write(self, gauges: Gauges) -> None:
        if not self._project.settings.prometheus:
            return
        if rest := gauges.rest_of_fleet(self._path):
            status = FleetStatus(self._runs)
            keys = {(benchmark, self._name_of(host)) for benchmark, host in rest}
            gauges.add_verdicts(keys, chain(status.records(), status.unreadable()))

        def standing_faults(node: str) -> list[Fault]:
            return [each for each in self._runs.ledger.of(node).open if not self._runs.policy.covers(each)]

        gauges.write(self._path, standing_faults, self._name_of)
