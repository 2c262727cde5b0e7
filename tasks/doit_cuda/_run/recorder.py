"""Turns runs into records. Raw output is saved as it arrives, and a record once its round has been judged as a whole.

A record is judged in this order: by itself, against like nodes, against the run that it repeats, against its node's
past, and by the site's policy.
"""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from .._core import console, fs
from .._evidence import fleet_status, history, listing
from .._evidence.runs import Store, log, recorded_settings
from .._judge import hardware, health, like_nodes, past, repeats, retests, scope
from .._judge.like_nodes import Baseline, Voice
from .._judge.past import Key
from .._judge.policy import Policy
from .._model.machine import NO_AFFINITY
from .._model.record import Finding, Record, clean_text, timestamp, unmeasured
from .._project.benchmark import Benchmark
from .._project.project import Project
from .._report import terminal
from .attempt import Run


def _pack(record: Record) -> bytes:
    """A few kilobytes, so that memory stays small for any number of nodes."""
    return zlib.compress(msgspec.msgpack.encode(record), 1)


def _unpack(packed: bytes) -> Record:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=Record)


def _unpack_all(records: Iterable[bytes]) -> Iterator[Record]:
    return map(_unpack, records)


class _Draft(NamedTuple):
    stem: str
    packed: bytes
    #: The record of the run that this one repeats.
    first: bytes = b""
    #: An earlier command's pass.
    is_reused: bool = False


class Settled(NamedTuple):
    node: str
    record: Record
    #: Empty unless it is new, and has been saved.
    stem: str
    is_reused: bool


class Ledger:
    def __init__(self, store: Store, benchmark: Benchmark, *, several_rounds: bool) -> None:
        self.store, self._project, self._benchmark = store, store.project, benchmark
        self._policy = Policy(store.project.settings)
        self._batch = os.urandom(6).hex() if several_rounds else msgspec.UNSET
        self._checks: dict[str, str] = {}
        self._voices: dict[str, Voice | None] = {}
        self._drafts: dict[str, _Draft] = {}
        #: By node, the last word of each round.
        self._settled: dict[str, list[bytes]] = defaultdict(list)
        #: The nodes whose next run repeats the one of this stem.
        self._repeating: dict[str, str] = {}

    def enter(self, node: str, run: Run, *, retried: bool) -> None:
        record = _read(self._project, self._benchmark, node, run, retried=retried)
        record.batch = self._batch
        first_stem = self._repeating.pop(node, "")
        stem = first_stem + listing.AGAIN if first_stem else listing.new_stem(node)
        evidence = {".txt": run.result.stdout, ".stderr": run.result.stderr, **run.attachments}
        if self._benchmark.only_asks and not run.result.stdout:
            del evidence[".txt"]
        record.source = self.store.save_evidence(stem, evidence)
        self._hold(node, record, _Draft(stem, _pack(record), self._settled[node][-1] if first_stem else b""))

    def reuse(self, node: str, stem: str, record: Record) -> None:
        self._hold(node, record, _Draft(stem, _pack(record), is_reused=True))

    def drop(self, node: str) -> None:
        del self._drafts[node]

    def _hold(self, node: str, record: Record, draft: _Draft) -> None:
        self._checks[node], self._voices[node], self._drafts[node] = record.check, like_nodes.voice(record), draft

    def _baseline(self) -> Baseline:
        """This command's runs, and the latest of every other node."""
        stored = [self.store.index.voices(check) for check in set(self._checks.values())]
        others = (voice for voices in stored for node, voice in voices.items() if not self._voices.get(node))
        return Baseline([*others, *self._voices.values()])

    def _outlook(self, nodes: Iterable[str]) -> Iterator[tuple[str, Record]]:
        baseline = self._baseline()
        for node in nodes:
            baseline.apply(record := _unpack(self._drafts[node].packed))
            self._policy.apply(record)
            yield node, record

    def outdated(self) -> list[str]:
        """The nodes whose reused pass does not hold against the others, or against today's policy."""
        reused = [node for node, draft in self._drafts.items() if draft.is_reused]
        return [node for node, record in self._outlook(reused) if record.verdict != "pass"] if reused else []

    def suspects(self) -> list[str]:
        new = [node for node, draft in self._drafts.items() if not draft.is_reused]
        return [node for node, record in self._outlook(new) if repeats.worth_repeating(record)]

    def settle(self, to_repeat: Sequence[str] | None = None) -> Iterator[Settled]:
        """Judges and saves the runs that wait: all, or those of the nodes that are to be measured again."""
        if not self._drafts:
            return
        baseline = self._baseline()
        for node in to_repeat or list(self._drafts):
            draft = self._drafts.pop(node)
            record, stem = _unpack(draft.packed), ""
            if draft.is_reused:
                fleet_status.revise(self.store, draft.stem, record, baseline, self._policy)
            else:
                self._judge(record, draft, baseline)
                stem = draft.stem if self.store.save(draft.stem, record) else ""
            if draft.first:
                self._settled[node].pop()
            if to_repeat:
                self._repeating[node] = draft.stem
            self._settled[node].append(_pack(record))
            yield Settled(node, record, stem, draft.is_reused)

    def _judge(self, record: Record, draft: _Draft, baseline: Baseline) -> None:
        first = _unpack(draft.first) if draft.first else None
        baseline.apply(record)
        if first:
            repeats.weigh(first, record)
        now = history.entry(record, f"{draft.stem}.json")
        runs = self.store.past(now.key)
        past.apply(record, now, runs)
        retests.apply(record, now, runs, self._policy)
        self._policy.apply(record)
        if first:
            repeats.conclude(first, record)

    def last_word(self, node: str) -> Record:
        return _unpack(self._settled[node][-1])

    def held(self) -> fleet_status.Held:
        keys: dict[str, Key] = {node: (clean_text(node), self._checks[node]) for node in self._settled}
        return {keys[node]: partial(_unpack_all, records) for node, records in self._settled.items()}


def _read(project: Project, benchmark: Benchmark, node: str, run: Run, *, retried: bool) -> Record:
    if retried and benchmark.retry and benchmark.retry.kind == NO_AFFINITY:
        run = run._replace(machine=run.machine._replace(cpu_affinity=False))
    if run.obstacles:
        record = Record(verdict="unknown", gpus=list(run.machine.gpus), benchmark=benchmark.title)
        record.add(*run.obstacles, *hardware.lost_gpus(run.machine), *health.findings(run.machine, record.gpus))
        record.checks = scope.checks(record, run.machine)
    else:
        record = benchmark.read(benchmark, run, project.settings.floors or {})
    record.host, record.time = clean_text(node), timestamp(run.started)
    record.benchmark = record.benchmark or benchmark.title
    record.driver = record.driver or run.machine.driver
    record.settings = recorded_settings(project, benchmark)
    record.hidden_gpus = run.hidden_gpus or msgspec.UNSET
    record.add(*run.findings)
    if record.settings.get("build_type") == "Debug":
        record.add(Finding("note", [], "It was built as Debug, so it may be slow on healthy hardware.", "debug build"))
    if retried and benchmark.retry:
        record.add(Finding("note", [], benchmark.retry.note, benchmark.retry.kind))
    return record


def show_as_latest(project: Project, benchmark: Benchmark, record: Record, run: Run) -> None:
    """The files at the top of Outputs/, which speak of this machine."""
    prefix = benchmark.name if benchmark.latest_prefix is None else benchmark.latest_prefix
    if prefix and not run.obstacles:
        machine = project.settings.machine or (record.gpus[0].name if record.gpus else "") or "unknown"
        fs.write(project.outputs / f"{fs.safe_name(f'{prefix}_{machine}')}.txt", run.result.stdout)
    log(project, f"{benchmark.title} on {record.host}\n{terminal.describe(record)}")


def could_not_run(store: Store, benchmark: Benchmark, node: str, reason: str) -> Record:
    """The record of a run that could not start, so that no monitor goes on showing the last pass."""
    record = unmeasured(console.redact(reason), "could not run", benchmark=benchmark.title)
    record.host, record.time = clean_text(node), timestamp()
    record.settings = recorded_settings(store.project, benchmark)
    store.save(listing.new_stem(node), record)
    return record
