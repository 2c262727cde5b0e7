"""Judges the files and folders that a user names. In a folder, a run is also held against like nodes and its past."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec
from msgspec.structs import replace

from .._judge import collective_pairs
from .._judge.like_nodes import LikeNodes, Profile, profile
from .._judge.summary import RunSummary
from .._judge.verdict import judge
from .._model.record import Key, Record
from . import history, saved
from .ledger import Ledger
from .runs import Runs

_SPOOL_IN_MEMORY = 16 << 20
_DECODER = msgspec.msgpack.Decoder(list[Record])


class Review:
    def __init__(self, paths: Sequence[str], options: saved.LogOptions = saved.PLAIN, runs: Runs | None = None) -> None:
        """`runs` gives the site's policy. Its own stored runs are also judged with their nodes' faults of today."""
        self._paths, self._options, self._runs = paths, options, runs
        self._policy = runs.policy if runs else None
        #: Complete once the first record has been yielded.
        self.pasts: dict[Key, list[RunSummary]] = {}

    def __iter__(self) -> Iterator[Record]:
        if not any(map(os.path.isdir, self._paths)):
            for _, records in self._read():
                yield from (judge(record, policy=self._policy) for record in records)
            return
        # This takes two passes. In between, a stored record stays in its file, and any other waits in a spool.
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
            files: list[tuple[str, bool]] = []
            like_nodes = LikeNodes(self._first_pass(spool, files))
            spool.seek(0)
            for file, is_stored in files:
                if is_stored:
                    records = self._under_main_name(file, saved.from_file(file, self._options))
                else:
                    records = _DECODER.decode(pickle.load(spool))
                for number, record in enumerate(records):
                    yield self._judge(record, file, number, like_nodes)

    def _read(self) -> Iterator[tuple[str, list[Record]]]:
        """Each file with its records. Runs between pairs of nodes come last, as a record for each node."""
        pair_runs: list[Record] = []
        for file, records in saved.read_all(self._paths, self._options):
            if not records[0].time:
                pair_runs += filter(collective_pairs.is_pair_run, records)
                records = [record for record in records if not collective_pairs.is_pair_run(record)]
            if records:
                yield file, self._under_main_name(file, records)
        if pair_runs:
            yield "", collective_pairs.by_node(pair_runs, self._options.floors)

    def _first_pass(self, spool: IO[bytes], files: list[tuple[str, bool]]) -> Iterator[Profile | None]:
        """Yields each node's profile, and fills `spool`, `files` and `pasts`."""
        stored = history.History()
        for file, records in self._read():
            for number, record in enumerate(records):
                if record.time:
                    stored.add(record, file, number)
                elif not record.is_of_nccl_tests:
                    yield profile(record)
            is_stored = bool(records[0].time) and os.path.isfile(file)
            files.append((file, is_stored))
            if not is_stored:
                pickle.dump(msgspec.msgpack.encode(records), spool)
        self.pasts = stored.pasts()
        yield from stored.profiles.values()

    def _ledger_of(self, file: str) -> Ledger | None:
        """Only for the project's own runs: a run from elsewhere may be of another machine with the same name."""
        if self._runs and os.path.realpath(os.path.dirname(file)) == os.path.realpath(self._runs.project.runs):
            return self._runs.ledger
        return None

    def _under_main_name(self, file: str, records: list[Record]) -> list[Record]:
        """A machine that has runs under two names is one node."""
        if not (records[0].time and (ledger := self._ledger_of(file))):
            return records
        return [replace(record, host=ledger.nodes.name_of(record.node)) for record in records]

    def _judge(self, record: Record, file: str, number: int, like_nodes: LikeNodes) -> Record:
        runs = self.pasts.get(record.key) if record.time else None
        if not runs:
            return judge(record, like_nodes=like_nodes, policy=self._policy)
        for run in history.latest(runs):
            if (run.file, run.number) == (file, number):
                earlier, ledger = history.before(run, runs), self._ledger_of(file)
                faults = ledger.of(record.node) if ledger else None
                return judge(record, like_nodes=like_nodes, earlier=earlier, policy=self._policy, faults=faults)
        replaced = replace(record, replaced_by=runs[-1].source or runs[-1].file)
        return judge(replaced, policy=self._policy)
