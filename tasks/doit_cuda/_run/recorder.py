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

from .._core.credentials import redact
from .._core.text import valid_utf8
from .._evidence import fleet_status, history, run_files
from .._evidence.runs import Runs
from .._judge import repeats
from .._judge.like_nodes import LikeNodes, Profile, profile
from .._judge.policy import Policy
from .._judge.verdict import judge
from .._model.finding import Finding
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
    def __init__(self, runs: Runs, benchmark: Benchmark, *, several_rounds: bool) -> None:
        self._runs, self._benchmark, self._settings = runs, benchmark, runs.project.settings
        self._policy = Policy(self._settings)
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

    def add(self, node: str, attempt: Attempt, *, retried: bool) -> None:
        observation = live_output.observe(self._settings, self._benchmark, node, attempt, retried=retried)
        first_try = self._first_tries.get(node)
        stem = first_try.stem + run_files.AGAIN if first_try else run_files.new_stem(node)
        files = {".txt": attempt.result.stdout, ".stderr": attempt.result.stderr, **attempt.attachments}
        always_kept = () if self._benchmark.only_asks else (".txt",)
        source = self._runs.save_raw(stem, {end: raw for end, raw in files.items() if raw or end in always_kept})
        self._reused.discard(node)
        self._add_draft(node, stem, judge(observation._replace(source=source, batch=self._batch)))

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
        like_nodes = self._like_nodes() if nodes else None
        for node in nodes:
            yield node, judge(self._drafts[node].record(), like_nodes=like_nodes, policy=self._policy)

    def drop_outdated_passes(self) -> list[str]:
        """Returns the nodes whose reused pass does not hold against the other nodes, or against today's policy."""
        reused = [node for node in self._drafts if node in self._reused]
        outdated = [node for node, record in self._previews(reused) if record.verdict != "pass"]
        for node in outdated:
            del self._drafts[node]
        return outdated

    def suspects(self) -> list[str]:
        """The nodes whose new failure may be noise."""
        new = [node for node in self._drafts if node not in self._reused]
        return [node for node, record in self._previews(new) if repeats.worth_repeating(record)]

    def judge_first_tries(self, nodes: Sequence[str]) -> Iterator[Judged]:
        """Saves the drafts of these nodes. The next attempt on each is its repeat."""
        for judged in self._judge_drafts(nodes):
            self._first_tries[judged.node] = self._judged[judged.node][-1]
            yield judged

    def judge_round(self) -> Iterator[Judged]:
        """Saves all the drafts."""
        return self._judge_drafts(list(self._drafts))

    def _judge_drafts(self, nodes: Sequence[str]) -> Iterator[Judged]:
        if not nodes:
            return
        like_nodes = self._like_nodes()
        for node in nodes:
            draft = self._drafts.pop(node)
            if node in self._reused:
                record = fleet_status.revise(self._runs, draft.stem, draft.record(), like_nodes, self._policy)
                judged = Judged(node, record, "", is_new=False)
            else:
                judged = self._judge_new(node, draft, like_nodes)
            self._judged[node].append(_Packed.of(draft.stem, judged.record))
            yield judged

    def _judge_new(self, node: str, draft: _Packed, like_nodes: LikeNodes) -> Judged:
        record = draft.record()
        first_try = self._first_tries.pop(node, None)
        if first_try:
            self._judged[node].pop()  # the repeat stands for both
        now = history.summarise_stored(record, f"{draft.stem}.json")
        record = judge(
            record,
            like_nodes=like_nodes,
            first_try=first_try.record() if first_try else None,
            earlier=history.before(now, self._runs.past(draft.key)),
            policy=self._policy,
            is_new=True,
        )
        saved = self._runs.save(draft.stem, record)
        return Judged(node, saved or record, draft.stem if saved else "", is_new=True)

    def latest_record(self, node: str) -> Record:
        return self._judged[node][-1].record()

    def just_measured(self) -> fleet_status.JustMeasured:
        return {rounds[-1].key: partial(map, _Packed.record, rounds) for rounds in self._judged.values()}


def could_not_run(runs: Runs, benchmark: Benchmark, node: str, reason: str) -> Record:
    """Saves the record of a run that could not start, so that no monitor goes on showing the last pass."""
    obstacle = Finding("unknown", [], valid_utf8(redact(reason)), "could not run")
    attempt = Attempt(NO_OUTPUT, time.time(), timeout=0, obstacles=[obstacle])
    record = judge(live_output.observe(runs.project.settings, benchmark, node, attempt))
    return runs.save(run_files.new_stem(node), record) or record
