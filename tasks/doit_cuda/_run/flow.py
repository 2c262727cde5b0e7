"""The one flow for every benchmark, on this machine or a fleet: measure, repeat what failed, store, remember."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from .. import _lazy
from .._core import console, signals
from .._project.benchmark import Benchmark
from .._project.project import Project
from .attempt import Run
from .passes import Passes

if TYPE_CHECKING:
    from .._evidence.runs import Store
    from .._model.record import Record
    from .recorder import Ledger


class Transport(Protocol):
    """Starts one benchmark somewhere."""

    #: Keeps the passes of this machine apart from those of a fleet that it is part of.
    name: str
    nodes: Sequence[str]

    def conditions(self) -> object:
        """What a pass rests on besides the declaration and the settings. With None, no pass is reused."""

    def visit(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Run], None]) -> None:
        """Start it on each node with `options` before its arguments, and call `done` as each run comes back."""

    def stored(self, record: Record) -> None:
        """Told of each new record, before its node is visited again."""


class Flow:
    def __init__(
        self, project: Project, benchmark: Benchmark, transport: Transport, store: Store | None = None
    ) -> None:
        self._project, self._benchmark, self._transport, self._store = project, benchmark, transport, store
        self._passes = Passes(project, benchmark, transport.name, transport.conditions())
        #: The nodes that need the options of the benchmark's retry.
        self._retrying: set[str] = set()
        self._not_passed: set[str] = set()
        self._rounds_left = 1 if benchmark.only_asks else project.settings.num_runs
        self._several_rounds = self._rounds_left > 1

    @cached_property
    def ledger(self) -> Ledger:
        """Made when the first run is back, as the judge is imported while the program runs."""
        store = self._store or _lazy.store.Store(self._project)
        return _lazy.ledger.Ledger(store, self._benchmark, several_rounds=self._several_rounds)

    def run(self, *, force: bool) -> Iterator[Record]:
        """Yields each round's records when it is over. A node with a fresh pass has that as its only record."""
        nodes = self._transport.nodes
        fresh = set() if force else self._fresh()
        due = [node for node in nodes if node not in fresh]
        while True:
            self._rounds_left -= 1
            try:
                due += self._round(due)
            finally:  # so that a fleet's run that is interrupted goes on from here
                self._settle()
            yield from map(self.ledger.last_word, nodes)
            if not (self._rounds_left and due):
                return
            nodes = due
            signals.pause(self._project.settings.interval)

    def _fresh(self) -> set[str]:
        ages = {}
        for node in self._transport.nodes:
            if saved := self._passes.recall(node):
                self.ledger.reuse(node, saved.stem, saved.record)
                ages[node] = saved.age
        for node in self.ledger.outdated() if ages else ():
            self.ledger.drop(node)
            del ages[node]
        if ages:
            who = "The last run" if len(self._transport.nodes) == 1 else f"{len(ages)} node(s)"
            when = f"{max(ages.values()):.0f} s ago"
            console.say(f"{who} passed {self._benchmark.title} {when}, which is fresh; max_age=0 measures again.")
        return set(ages)

    def _round(self, nodes: Sequence[str]) -> list[str]:
        """Returns the nodes that were measured in spite of a fresh pass."""
        self._measure(nodes)
        self._measure(outdated := self.ledger.outdated())
        if suspects := [] if self._benchmark.only_asks else self.ledger.suspects():
            self._settle(suspects)
            console.say("Something looks unhealthy; measuring again to rule out noise.")
            self._measure(suspects)
        return outdated

    def _settle(self, to_repeat: Sequence[str] | None = None) -> None:
        for node, record, stem, is_reused in self.ledger.settle(to_repeat):
            if not is_reused:
                with self.ledger.store.trying():
                    self._transport.stored(record)
            if record.verdict != "pass" and not to_repeat:
                self._not_passed.add(node)
                self._passes.distrust(node)
            elif stem and not (to_repeat or self._rounds_left or node in self._not_passed):
                self._passes.remember(node, stem)

    def _measure(self, nodes: Sequence[str]) -> None:
        retry = self._benchmark.retry
        first_attempts: dict[str, bytes] = {}

        def done(node: str, run: Run) -> None:
            if retry and node not in self._retrying and retry.applies(run.result):
                self._retrying.add(node)
                first_attempts[node] = run.result.stdout + run.result.stderr
            elif retry and node in first_attempts:
                self._keep(node, run._replace(attachments={**run.attachments, retry.evidence: first_attempts[node]}))
            else:
                self._keep(node, run)

        for node in nodes:
            self._passes.forget(node)
        if plain := [node for node in nodes if node not in self._retrying]:
            self._transport.visit(plain, (), done)
        if retry and (others := [node for node in nodes if node in self._retrying]):
            self._transport.visit(others, retry.options, done)

    def _keep(self, node: str, run: Run) -> None:
        self.ledger.enter(node, run, retried=node in self._retrying)
