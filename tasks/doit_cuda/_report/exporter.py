"""Keeps the Prometheus file up to date."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from .._core import console, node_sets
from .._evidence.fleet_status import FleetStatus
from .._evidence.runs import Runs
from .._model.fault import Fault
from .._model.record import Record
from .prometheus import Gauges, OldFile


class Exporter:
    """Writes the file once, or not at all without prometheus=."""

    def __init__(self, runs: Runs, own_benchmarks: Collection[str], *, is_live: bool = True) -> None:
        """`is_live` is false for saved files. Those may be old, and so never replace what live checks have written."""
        self._is_live = is_live
        self._runs, self._name_of = runs, runs.ledger.nodes.name_of
        self._is_wanted = bool(runs.project.settings.prometheus)
        self._path = runs.project.root / str(runs.project.settings.prometheus)
        self._gauges = Gauges(own_benchmarks, is_live=is_live)

    def collect(self, records: Iterable[Record]) -> Iterator[Record]:
        """Takes in each record on its way to the screen."""
        for record in records:
            if self._is_wanted and not record.replaced_by:
                self._gauges.add(replace(record, host=self._name_of(record.node)) if record.time else record)
            yield record

    def write(self) -> None:
        """Writes the series of the records that were collected."""
        if not self._is_wanted:
            return
        if self._old.is_of_live_checks and not self._is_live:
            console.warn(
                f"warning: {self._path} holds the results of live checks, and was left as it is. "
                "To export the verdicts of saved files, give `doit judge` another file with prometheus=."
            )
            return
        if rest := self._gauges.rest_of_fleet(self._old):
            status = FleetStatus(self._runs)
            keys = {(benchmark, self._name_of(host)) for benchmark, host in rest}
            self._gauges.add_verdicts(keys, chain(status.records(), status.unreadable()))
        self._gauges.write(self._path, self._old, self._list_standing_faults, self._name_of)

    def write_live(self) -> None:
        """The same, with the latest stored run of each other check of those nodes."""
        if self._is_wanted:
            self._add_stored(self._gauges.nodes)
            self.write()

    def write_listed(self, nodes: Collection[str]) -> None:
        """Writes these nodes' series anew, if the file has them or there is no file."""
        if not self._is_wanted:
            return
        listed = {self._name_of(host) for _, host in self._old.keys}
        if chosen := listed.intersection(nodes) if listed else nodes:
            self._add_stored(chosen)
            self.write()

    def write_fleet(self, records: Iterable[Record]) -> None:
        """It reads the records even without prometheus=, as that revises the stored ones."""
        for record in records:
            self._gauges.add(record)
        self.write()

    @contextmanager
    def writing_faults_if_interrupted(self) -> Iterator[None]:
        """Surrounds live checks. A fault is stored as soon as it is found, and the file must not go on showing pass."""
        try:
            yield
        except KeyboardInterrupt:
            if nodes := {self._name_of(node) for node, _ in self._runs.ledger.opened_by}:
                console.say(f"Faults were found on {node_sets.fold(nodes)}; `doit faults` lists them.")
                with self._runs.tolerating_errors():
                    self.write_listed(nodes)
            raise

    @cached_property
    def _old(self) -> OldFile:
        """Read as late as can be, since another check may be writing the file."""
        return OldFile(self._path)

    def _add_stored(self, nodes: Collection[str]) -> None:
        status = FleetStatus(self._runs, only=nodes)
        keys = [key for key in status.keys if not self._gauges.has(key)]
        for record in sorted(status.records(keys), key=lambda each: each.time, reverse=True):
            self._gauges.add(record, is_older=True)

    def _list_standing_faults(self, node: str) -> list[Fault]:
        return [each for each in self._runs.ledger.of(node).open if not self._runs.policy.covers(each)]
