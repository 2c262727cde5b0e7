"""The whole picture: for each node and check, the latest run in Outputs/runs/."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from .._core import console
from .._judge import floors, past
from .._judge.like_nodes import Baseline
from .._judge.past import Key
from .._judge.policy import Policy
from .._model.record import RANK, Record
from . import listing, saved
from .runs import Store

#: The records of the command that is running, which it may have failed to save.
Held = Mapping[Key, Callable[[], Iterable[Record]]]


def revise(store: Store, stem: str, record: Record, baseline: Baseline, policy: Policy) -> None:
    """Holds a stored record against nodes that were measured after it. A graver verdict is saved beside it."""
    verdict = record.verdict
    baseline.apply(record)
    is_graver = RANK[record.verdict] > RANK[verdict]
    policy.apply(record)
    if is_graver and RANK[record.verdict] > RANK[verdict]:
        store.save(stem + listing.REVISED, record)


class Picture:
    def __init__(self, store: Store, held: Held | None = None) -> None:
        self._store, self._held, self._policy = store, held or {}, Policy(store.project.settings)
        self.index = store.index
        self.index.verify()
        self.index.catch_up()
        self._standing = self.index.standing()
        self._baseline = Baseline(each.voice for each in self._standing.values())

    @property
    def keys(self) -> list[Key]:
        return sorted({*self._standing, *self._held})

    def records(self, keys: Collection[Key] | None = None, *, revising: bool = False) -> Iterator[Record]:
        """With `revising`, what the other nodes now show of a stored record is saved."""
        for key in self.keys if keys is None else keys:
            if key in self._held:
                yield from self._held[key]()
                continue
            for entry in self._standing[key].entries:
                record = self.index.record(entry)
                if revising and listing.run_file(entry.file):
                    revise(self._store, entry.file.removesuffix(".json"), record, self._baseline, self._policy)
                floors.apply(record, self._policy.floors)
                self._baseline.apply(record)
                past.apply(record, entry, self.index.past(key))
                self._policy.apply(record)
                yield record

    def unreadable(self, hosts: Collection[str] | None = None) -> Iterator[Record]:
        """A node whose newest run is damaged has no verdict. `hosts` are named as in file names."""
        names = {listing.in_names(node): node for node, _ in self.keys}
        for path, is_newest in self.index.others():
            host = listing.host_of(path)
            if is_newest and (hosts is None or host in hosts):
                for record in saved.from_file(path):
                    record.host = names.get(host, host)
                    yield record

    def name_left_out(self) -> None:
        for path, is_newest in self.index.others():
            if not is_newest:
                shown = self._store.project.shown(path)
                console.warn(f"note: left out {shown}, which is damaged or no record; `doit judge` on it says why.")
