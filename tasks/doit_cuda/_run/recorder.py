"""Turns attempts into stored records.

Raw output is saved as it arrives. A record waits as a draft until its round is over, because it is held against the
other nodes of that round.
"""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from .._core.credentials import redact
from .._core.text import valid_utf8
from .._evidence import fleet_status, history, run_files
from .._evidence.runs import Runs
from .._judge import repeats
from .._judge.like_nodes import LikeNodes, Profile, profile
from .._judge.verdict import judge
from .._model.finding import Finding
from .._model.machine import Machine
from .._model.observation import Observation
from .._model.record import Key, Record
from .._project.benchmark import Benchmark
from . import live_output
from .attempt import NO_OUTPUT, Attempt


class _Packed(NamedTuple):
    """A record in a few kilobytes, so that memory stays small for any number of nodes."""

    stem: str
    key: Key
    content: bytes

    @classmethod
    def of(cls, stem: str, record: Record) -> "_Packed":
        return cls(stem, record.key, zlib.compress(msgspec.msgpack.encode(record), 1))

    def record(self) -> Record:
        return msgspec.msgpack.decode(zlib.decompress(self.content), type=Record)


class Judged(NamedTuple):
    node: str
    record: Record
    #: Of its files; empty unless the record is new, and has been saved.
    stem: str
    is_new: bool


class Recorder:
    def __init__(
        self,
        runs: Runs,
        benchmark: Benchmark,
        nodes: Sequence[str],
        remarks: Sequence[Finding],
        *,
        several_rounds: bool,
    ) -> None:
        self._runs, self._benchmark, self._settings = runs, benchmark, runs.project.settings
        self._ledger, self._policy = runs.ledger, runs.policy
        self._nodes, self._remarks = dict.fromkeys(nodes), remarks
        self._batch = os.urandom(6).hex() if several_rounds else ""
        # All by node.
        self._drafts: dict[str, _Packed] = {}
        self._profiles: dict[str, Profile | None] = {}
        #: The failed run that the node's draft repeats, or that its next attempt will.
        self._first_tries: dict[str, _Packed] = {}
        #: The final record of each round.
        self._judged: dict[str, list[_Packed]] = defaultdict(list)
        #: The nodes whose draft is a pass of an earlier command.
        self._reused: set[str] = set()
        self._checks: set[str] = set()

    def add(self, node: str, attempt: Attempt) -> None:
        machine, checked_node = self._ledger.compare(node, attempt.machine, self._nodes)
        attempt = attempt._replace(machine=machine, remarks=[*attempt.remarks, *self._remarks])
        observation = live_output.observe(self._settings, self._benchmark, node, attempt)
        first_try = self._first_tries.get(node)
        stem = first_try.stem + run_files.AGAIN if first_try else run_files.new_stem(node)
        files = {".txt": attempt.result.stdout, ".stderr": attempt.result.stderr, **attempt.attachments}
        always_kept = () if self._benchmark.only_asks else (".txt",)
        source = self._runs.save_raw(stem, {end: raw for end, raw in files.items() if raw or end in always_kept})
        self._reused.discard(node)
        record = judge(observation._replace(source=source, batch=self._batch))
        self._ledger.note_check(checked_node, replace(record, source=source or self._runs.name_record(stem)))
        self._add_draft(node, stem, record)

    def is_unchanged(self, node: str, passed: Record, answer: Attempt) -> bool:
        """Whether the driver's answer of just now shows the boot and the GPUs of a pass, and nothing against it."""
        machine, _ = self._ledger.compare(node, answer.machine, self._nodes)
        has_trouble = machine.hang or any(gpu.health and gpu.health.errors for gpu in machine.gpus)
        if (
            answer.obstacles
            or (answer.remarks and self._benchmark.judges_gpus)
            or has_trouble
            or machine.boot != (passed.boot or "")
        ):
            return False
        has_same_gpus = all(any(map(gpu.is_same_card, machine.gpus)) for gpu in passed.gpus if gpu.identity)
        if self._benchmark.uses_gpus and not (has_same_gpus and len(machine.names) == (passed.gpus_counted or 0)):
            return False
        now = judge(Observation(None, machine, host=node, time=passed.time), policy=self._policy)
        return not (self._benchmark.judges_gpus and any(each.severity in ("warn", "fail") for each in now.findings))

    def reuse(self, node: str, stem: str, record: Record) -> None:
        self._reused.add(node)
        self._add_draft(node, stem, record)

    def _add_draft(self, node: str, stem: str, record: Record) -> None:
        self._drafts[node], self._profiles[node] = _Packed.of(stem, record), profile(record)
        self._checks.add(record.check)

    def _like_nodes(self) -> LikeNodes:
        """This command's runs, and the latest stored run of every other node."""
        stored = [self._runs.index.profiles(check) for check in self._checks]
        others = (each for profiles in stored for node, each in profiles.items() if not self._profiles.get(node))
        return LikeNodes([*others, *self._profiles.values()])

    def _previews(self, nodes: Sequence[str]) -> Iterator[tuple[str, Record]]:
        """The drafts by themselves, whatever faults are open."""
        like_nodes = self._like_nodes() if nodes else None
        for node in nodes:
            yield node, judge(self._drafts[node].record(), like_nodes=like_nodes, policy=self._policy)

    def drop_outdated_passes(self) -> list[str]:
        """Returns the nodes whose reused pass does not hold against the other nodes, the faults or today's policy."""
        reused = [node for node in self._drafts if node in self._reused]
        previews = ((node, self._with_faults(record)) for node, record in self._previews(reused))
        outdated = [node for node, record in previews if record.verdict != "pass"]
        for node in outdated:
            del self._drafts[node]
        return outdated

    def suspects(self) -> list[str]:
        """The nodes whose new failure may be noise, and has not been repeated."""
        if self._benchmark.only_asks:  # the driver's counters have no noise
            return []
        new = [node for node in self._drafts if node not in self._reused and node not in self._first_tries]
        return [node for node, record in self._previews(new) if repeats.worth_repeating(record)]

    def judge_first_tries(self, nodes: Sequence[str]) -> Iterator[Judged]:
        """Saves the drafts of these nodes. The next attempt on each is its repeat."""
        for judged in self._judge_drafts(nodes, is_final=False):
            self._first_tries[judged.node] = self._judged[judged.node][-1]
            yield judged

    def judge_round(self) -> Iterator[Judged]:
        """Saves all the drafts."""
        return self._judge_drafts(list(self._drafts), is_final=True)

    def _judge_drafts(self, nodes: Sequence[str], *, is_final: bool) -> Iterator[Judged]:
        if not nodes:
            return
        like_nodes = self._like_nodes()
        self._ledger.store.refresh()
        for node in nodes:
            draft = self._drafts.pop(node)
            if node in self._reused:
                record = fleet_status.revise(self._runs, draft.stem, draft.record(), like_nodes, self._policy)
                judged = Judged(node, self._with_faults(record), "", is_new=False)
            else:
                judged = self._judge_new(node, draft, like_nodes, is_final=is_final)
            self._judged[node].append(_Packed.of(draft.stem, judged.record))
            yield judged

    def _judge_new(self, node: str, draft: _Packed, like_nodes: LikeNodes, *, is_final: bool) -> Judged:
        record = draft.record()
        first_try = self._first_tries.pop(node).record() if node in self._first_tries else None
        if first_try:
            self._judged[node].pop()  # the repeat stands for both
        now = history.summarise_stored(record, f"{draft.stem}.json")
        record = judge(
            record,
            like_nodes=like_nodes,
            first_try=first_try,
            earlier=history.before(now, self._runs.past(draft.key)),
            policy=self._policy,
        )
        if is_final:  # the faults are stored first, so that a kill cannot leave a record whose fault is lost
            self._ledger.note_verdict(
                replace(record, source=record.source or self._runs.name_record(draft.stem)), first_try
            )
            record = self._with_faults(record)
        else:
            record = replace(record, is_first_try=True)
        saved = self._runs.save(draft.stem, record)
        return Judged(node, saved or record, draft.stem if saved else "", is_new=True)

    def _with_faults(self, record: Record) -> Record:
        return judge(record, faults=self._ledger.of(record.node), policy=self._policy)

    def with_present_faults(self) -> Iterator[Record]:
        """The final record of each node and round."""
        return (self._with_faults(each.record()) for node in self._nodes for each in self._judged.get(node, ()))

    def latest_record(self, node: str) -> Record:
        return self._judged[node][-1].record()

    def just_measured(self) -> fleet_status.JustMeasured:
        return {rounds[-1].key: partial(map, _Packed.record, rounds) for rounds in self._judged.values()}


def could_not_run(runs: Runs, benchmark: Benchmark, node: str, reason: str, machine: Machine) -> Record:
    """Saves the record of a run that could not start, so that no monitor goes on showing the last pass."""
    obstacle = Finding("unknown", [], valid_utf8(redact(reason)), "could not run")
    attempt = Attempt(NO_OUTPUT, time.time(), timeout=0, machine=machine, obstacles=[obstacle])
    runs.ledger.catch_up([node])
    observation = live_output.observe(runs.project.settings, benchmark, node, attempt)
    record = judge(observation, faults=runs.ledger.of(node), policy=runs.policy)
    return runs.save(run_files.new_stem(node), record) or record
