"""Sorts records by node and check, keeping as much of each as later runs need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from .._judge import like_nodes, past
from .._judge.like_nodes import Voice
from .._judge.past import Entry, Key
from .._model.record import Record
from . import listing

#: A node's entries are thinned whenever there are so many.
_MOST_ENTRIES = 400


def entry(record: Record, file: str, place: int = 0) -> Entry:
    """`place` is the record's number in its file."""
    if ours := listing.run_file(file):
        run = ours.stem.rpartition("/")[2]
        return past.entry(record, file, f"{run} {place}", place, is_repeat=listing.AGAIN in ours.ending)
    return past.entry(record, file, f"{file} {place:09}", place)


def by_key(entries: Iterable[Entry]) -> dict[Key, list[Entry]]:
    grouped = defaultdict(list)
    for each in entries:
        grouped[each.key].append(each)
    return grouped


class History:
    def __init__(self, entries: Iterable[Entry] = (), voices: Mapping[Key, Voice | None] = {}) -> None:
        self._entries = by_key(entries)
        self._newest = {
            key: max((each.order for each in runs if each.verdict != "unknown"), default=("", ""))
            for key, runs in self._entries.items()
        }
        #: Of each node's newest run that could be judged.
        self.voices = dict(voices)

    def add(self, record: Record, file: str, place: int) -> None:
        new = entry(record, file, place)
        self._entries[key := new.key].append(new)
        if record.verdict != "unknown" and new.order >= self._newest.get(key, new.order):
            self._newest[key], self.voices[key] = new.order, like_nodes.voice(record)
        if len(self._entries[key]) % _MOST_ENTRIES == 0:
            self._entries[key] = past.thinned(self._entries[key])

    def pasts(self) -> dict[Key, list[Entry]]:
        return {key: past.thinned(entries) for key, entries in self._entries.items()}
