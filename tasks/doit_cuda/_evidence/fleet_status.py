"""The state of every node: for each node and check, the latest run in Outputs/runs/, judged as of today."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from .._core import console
from .._judge.like_nodes import LikeNodes
from .._judge.policy import Policy
from .._judge.summary import RunSummary
from .._judge.verdict import judge
from .._model.finding import RANK
from .._model.record import Key, Record, timestamp
from . import history, run_files, saved
from .runs import Runs

#: The records of the command that is running, which it may have failed to save.
JustMeasured = Mapping[Key, Callable[[], Iterable[Record]]]


def revise(runs: Runs, stem: str, stored: Record, like_nodes: LikeNodes, policy: Policy) -> Record:
    """Holds a stored record against nodes that were measured after it. If that makes it graver, it is saved again."""
    # Once saved, a floor that was given for one command would hold against this run for ever.
    revised = judge(stored, like_nodes=like_nodes, policy=policy.without_floors())
    is_graver = RANK[revised.verdict] > RANK[stored.verdict]
    if is_graver and RANK[judge(stored, like_nodes=like_nodes).verdict] > RANK[stored.verdict]:
        runs.save(stem + run_files.REVISED, revised)
    return revised


class FleetStatus:
    """Each node is there once, by the name that it goes by."""

    def __init__(self, runs: Runs, just_measured: JustMeasured | None = None, only: Collection[str] = ()) -> None:
        """With `only`, no other node's runs are read."""
        self.runs, self.index, self.ledger = runs, runs.index, runs.ledger
        name_of = self.ledger.nodes.name_of
        self.ledger.store.refresh()
        if only:
            self.ledger.catch_up(only)
            names = {each for name in only for each in self.ledger.nodes.names_of(name)}
        else:
            self.index.check_against_folder()
            self.ledger.catch_up_on_failures(runs.list_nodes())
        latest = sorted(self.index.latest().items(), key=lambda item: item[1].newest.order)
        self._like_nodes = LikeNodes(each.profile for _, each in latest)
        self._latest = {(name_of(node), check): each for (node, check), each in latest if not only or node in names}
        self._just_measured = {(name_of(node), check): each for (node, check), each in (just_measured or {}).items()}

    @property
    def keys(self) -> list[Key]:
        return sorted({*self._latest, *self._just_measured})

    def past(self, key: Key) -> list[RunSummary]:
        """Under all of the node's names."""
        return history.thinned(
            run for name in self.ledger.nodes.names_of(key[0]) for run in self.index.past((name, key[1]))
        )

    def records(self, keys: Collection[Key] | None = None, *, revising: bool = False) -> Iterator[Record]:
        """With `revising`, what the other nodes now show of a stored record is saved."""
        for key in self.keys if keys is None else keys:
            faults, policy = self.ledger.of(key[0]), self.runs.policy
            for record in self._find_latest(key, revising):
                yield judge(replace(record, host=key[0]), faults=faults, policy=policy)

    def _find_latest(self, key: Key, revising: bool) -> Iterable[Record]:
        """Another command may have measured the node since this one did."""
        own = list(self._just_measured[key]()) if key in self._just_measured else []
        if own and key in self._latest:
            stored_at = self._latest[key].newest.time
            is_from_wrong_clock = stored_at > timestamp()
            if stored_at > own[-1].time and not is_from_wrong_clock:
                own = []
        return own or self._stored(key, revising)

    def _stored(self, key: Key, revising: bool) -> Iterator[Record]:
        for run in self._latest[key].runs:
            record = self.index.record(run)
            if revising and run_files.parse(run.file):
                revise(self.runs, run.file.removesuffix(".json"), record, self._like_nodes, self.runs.policy)
            earlier = history.before(run, self.past(key))
            yield judge(record, like_nodes=self._like_nodes, earlier=earlier, policy=self.runs.policy)

    def unreadable(self, node: str | None = None) -> Iterator[Record]:
        """A record for each node, or for that one, whose newest run is damaged, or that has faults and no run."""
        nodes = {run_files.host_in_names(name): self.ledger.nodes.name_of(name) for name, _ in self.index.latest()}
        for path, is_newest in self.index.other_files():
            host = run_files.host_of(path)
            if is_newest and (node is None or nodes.get(host) == node or run_files.host_in_names(node) == host):
                yield from (replace(record, host=nodes.get(host, host)) for record in saved.from_file(path))
        open_faults = (fault for fault in self.ledger.list_all() if fault.is_open and node in (None, fault.node))
        opened_at = {fault.node: fault.opened for fault in open_faults}
        for name in opened_at.keys() - {name for name, _ in self.keys}:
            record = Record(verdict="pass", host=name, time=opened_at[name])
            yield judge(record, faults=self.ledger.of(name), policy=self.runs.policy)

    def name_left_out(self) -> None:
        for path, is_newest in self.index.other_files():
            if not is_newest:
                shown = self.runs.project.shown(path)
                console.warn(
                    f"note: left out {shown}, which is damaged or not a record; "
                    "run `doit judge` on that file to see why."
                )
