"""The one flow for every benchmark, on this machine or a fleet: measure, repeat what failed, store, remember."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from .._core import console, signals
from .._evidence.runs import Runs
from .._model.finding import Finding
from .._model.record import Record
from .._project.benchmark import Benchmark
from . import builtin_benchmarks
from .attempt import Attempt
from .passes import Passes, Where
from .recorder import Judged, Recorder

#: In one round: to ask whether a pass is fresh, to measure, to replace outdated passes, and to repeat failures.
#: Each but the first may need a second start, without CPU affinity.
MOST_STARTS = 7


class Transport(Protocol):
    """Starts one benchmark somewhere."""

    where: Where
    nodes: Sequence[str]

    def conditions(self) -> object:
        """What a pass rests on besides the declaration and the settings. With None, no pass is reused."""

    def run_on(self, nodes: Sequence[str], options: Sequence[str], done: Callable[[str, Attempt], None]) -> None:
        """Starts the benchmark on each node with `options` before its arguments, and calls `done` as each returns."""

    def for_check(self, benchmark: Benchmark) -> "Transport":
        """The same way to the same nodes, for a benchmark that needs no build."""

    def note_record(self, record: Record) -> None:
        """Is told of each new record, before its node is measured again."""


class Flow:
    def __init__(self, runs: Runs, benchmark: Benchmark, transport: Transport, remarks: Sequence[Finding] = ()) -> None:
        """Each new record gets the `remarks`."""
        self._runs, self._benchmark, self._transport = runs, benchmark, transport
        self._settings = runs.project.settings
        self._passes = Passes(runs.project, benchmark, transport.where, transport.conditions())
        self._rounds = 1 if benchmark.only_asks else self._settings.num_runs
        self.recorder = Recorder(runs, benchmark, transport.nodes, remarks, several_rounds=self._rounds > 1)
        #: The nodes on which the benchmark has failed to set its CPU affinity.
        self._without_affinity: set[str] = set()
        self._not_passed: set[str] = set()

    def run(self, *, force: bool) -> Iterator[Record]:
        """Yields each round's records when it is over. A node with a fresh pass has that as its only record."""
        nodes = self._transport.nodes
        fresh = set() if force else self._reuse_fresh_passes()
        due = [node for node in nodes if node not in fresh]
        for round_number in range(1, self._rounds + 1):
            is_last = round_number == self._rounds
            try:
                self._measure(due)
                outdated = self.recorder.drop_outdated_passes()
                self._measure(outdated)
                due += outdated
                self._repeat_failures()
            except BaseException:
                self._save_first_tries()  # as final records, they would open faults from one sample
                raise
            finally:  # so that a fleet's run that is interrupted goes on from here
                self._end_round(is_last=is_last)
            yield from map(self.recorder.latest_record, nodes)
            if is_last or not due:
                return
            nodes = due
            signals.pause(self._settings.interval)

    def _reuse_fresh_passes(self) -> set[str]:
        """A node is asked whether it is still as it was, which takes no GPU."""
        passes = {node: earlier for node in self._transport.nodes if (earlier := self._passes.recall(node))}
        ages = {}

        def done(node: str, attempt: Attempt) -> None:
            if self.recorder.is_unchanged(node, passes[node].record, attempt):
                self.recorder.reuse(node, passes[node].stem, passes[node].record)
                ages[node] = passes[node].age

        if passes:
            self._transport.for_check(builtin_benchmarks.health("health")).run_on(list(passes), (), done)
        for node in self.recorder.drop_outdated_passes():
            del ages[node]
        if ages:
            who = "The last run" if len(self._transport.nodes) == 1 else f"{len(ages)} node(s)"
            when = f"{max(ages.values()):.0f} s ago"
            console.say(f"{who} passed {self._benchmark.title} {when}, which is fresh; add max_age=0 to measure again.")
        return set(ages)

    def _repeat_failures(self) -> None:
        if suspects := self._save_first_tries():
            console.say("Something looks unhealthy; measuring again to rule out noise.")
            self._measure(suspects)

    def _save_first_tries(self) -> list[str]:
        """Returns the nodes whose failure calls for a repeat."""
        suspects = self.recorder.suspects()
        for judged in self.recorder.judge_first_tries(suspects):
            self._tell_transport(judged)
            self._distrust_passes(judged.node)
        return suspects

    def _distrust_passes(self, node: str) -> None:
        self._passes.distrust(self._runs.ledger.nodes.names_of(node))

    def _end_round(self, *, is_last: bool) -> None:
        for judged in self.recorder.judge_round():
            self._tell_transport(judged)
            if judged.record.verdict != "pass":
                self._not_passed.add(judged.node)
                self._distrust_passes(judged.node)
            elif is_last and judged.stem and judged.node not in self._not_passed:
                self._passes.remember(judged.node, judged.stem)

    def _tell_transport(self, judged: Judged) -> None:
        if judged.is_new:
            with self._runs.tolerating_errors():
                self._transport.note_record(judged.record)

    def _measure(self, nodes: Sequence[str]) -> None:
        complaints: dict[str, bytes] = {}

        def done(node: str, attempt: Attempt) -> None:
            if self._benchmark.sets_affinity and attempt.failed_to_set_affinity:
                self._without_affinity.add(node)
                complaints[node] = attempt.result.stdout + attempt.result.stderr
            else:
                self.recorder.add(node, attempt)

        def done_without_affinity(node: str, attempt: Attempt) -> None:
            machine = attempt.machine._replace(cpu_affinity=False)
            attachments = dict(attempt.attachments)
            if node in complaints:
                attachments[".affinity"] = complaints[node]
            self.recorder.add(node, attempt._replace(machine=machine, attachments=attachments))

        for node in nodes:
            self._passes.forget(node)
        if usual := [node for node in nodes if node not in self._without_affinity]:
            self._transport.run_on(usual, (), done)
        if others := [node for node in nodes if node in self._without_affinity]:
            self._transport.run_on(others, ("-d",), done_without_affinity)


def run_all(flows: Sequence[Flow], *, force: bool) -> Iterator[Record]:
    """The records of several checks wait for the last, as that may open or close a fault of their node."""
    if len(flows) == 1:
        yield from flows[0].run(force=force)
        return
    for flow in flows:
        deque(flow.run(force=force), maxlen=0)
    for flow in flows:
        yield from flow.recorder.with_present_faults()


def remark_on_left_out(sentences: Sequence[str], *, is_strict: bool) -> list[Finding]:
    return [Finding("unknown" if is_strict else "note", [], text, "check left out") for text in sentences]
