"""Judges named files and folders. In a folder, a record is also held against like nodes and its node's past."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence

import msgspec

from .._judge import like_nodes, past
from .._judge.like_nodes import Baseline, Voice
from .._judge.past import Entry, Key
from .._judge.policy import Policy
from .._model.record import Record
from . import history, saved

_IN_MEMORY = 16 << 20


class Review:
    def __init__(self, paths: Sequence[str], rules: saved.Rules = saved.PLAIN, policy: Policy | None = None) -> None:
        self._paths, self._rules, self._policy = paths, rules, policy
        #: Complete once the first record has been yielded.
        self.pasts: dict[Key, list[Entry]] = {}

    def __iter__(self) -> Iterator[Record]:
        is_fleet = any(map(os.path.isdir, self._paths))
        for record in self._as_fleet() if is_fleet else saved.read(self._paths, self._rules):
            if self._policy:
                self._policy.apply(record)
            yield record

    def _as_fleet(self) -> Iterator[Record]:
        """That takes two passes. In between, a stored record stays in its file, and any other waits in a spool."""
        baseline, runs = Baseline(), history.History()
        files: list[tuple[str, bool]] = []
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool:
            for each in saved.files(self._paths):
                file, records = (each, saved.from_file(each, self._rules)) if isinstance(each, str) else ("", [each])
                voices = [None if record.time else like_nodes.voice(record) for record in records]
                for place, record in enumerate(records):
                    if record.time:
                        runs.add(record, file, place)
                    baseline.learn(voices[place])
                files.append((file, is_stored := bool(records[0].time) and os.path.isfile(file)))
                if not is_stored:
                    pickle.dump(msgspec.msgpack.encode((records, voices)), spool)
            self.pasts = runs.pasts()
            for voice in runs.voices.values():
                baseline.learn(voice)
            spool.seek(0)
            decoder = msgspec.msgpack.Decoder(tuple[list[Record], list[Voice | None]])
            for file, is_stored in files:
                if is_stored:
                    records = saved.from_file(file, self._rules)
                    voices = [None] * len(records)
                else:
                    records, voices = decoder.decode(pickle.load(spool))
                for place, record in enumerate(records):
                    self._compare(record, file, place, baseline, voices[place])
                    yield record

    def _compare(self, record: Record, file: str, place: int, baseline: Baseline, voice: Voice | None) -> None:
        runs = self.pasts.get((record.node, record.check), []) if record.time else []
        now = next((each for each in past.standing(runs) if (each.file, each.place) == (file, place)), None)
        record.replaced_by = runs[-1].source or runs[-1].file if runs and not now else msgspec.UNSET
        if not record.replaced_by:
            baseline.apply(record, voice)
        if now:
            past.apply(record, now, runs)
