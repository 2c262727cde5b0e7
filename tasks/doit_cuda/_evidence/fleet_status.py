"""The state of every node: for each node and check, the latest run in Outputs/runs/, judged as of today."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from .._core import console
from .._judge.like_nodes import LikeNodes
from .._judge.policy import Policy
from .._judge.verdict import judge
from .._model.finding import RANK
from .._model.record import Key, Record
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
    def __init__(self, runs: Runs, just_measured: JustMeasured | None = None) -> None:
        self._runs, self._just_measured, self._policy = runs, just_measured or {}, Policy(runs.project.settings)
        self.index = runs.index
        self.index.check_against_folder()
        self.index.update()
        self._latest = self.index.latest()
        self._like_nodes = LikeNodes(each.profile for each in self._latest.values())

    @property
    def keys(self) -> list[Key]:
        return sorted({*self._latest, *self._just_measured})

    def records(self, keys: Collection[Key] | None = None, *, revising: bool = False) -> Iterator[Record]:
        """With `revising`, what the other nodes now show of a stored record is saved."""
        for key in self.keys if keys is None else keys:
            if key in self._just_measured:
                yield from self._just_measured[key]()
                continue
            for run in self._latest[key].runs:
                record = self.index.record(run)
                if revising and run_files.parse(run.file):
                    revise(self._runs, run.file.removesuffix(".json"), record, self._like_nodes, self._policy)
                earlier = history.before(run, self.index.past(key))
                yield judge(record, like_nodes=self._like_nodes, earlier=earlier, policy=self._policy)

    def unreadable(self, node: str | None = None) -> Iterator[Record]:
        """A record for each node, or for that one, whose newest run is damaged."""
        nodes = {run_files.host_in_names(name): name for name, _ in self.keys}
        for path, is_newest in self.index.other_files():
            host = run_files.host_of(path)
            if is_newest and (node is None or run_files.host_in_names(node) == host):
                yield from (replace(record, host=nodes.get(host, host)) for record in saved.from_file(path))

    def name_left_out(self) -> None:
        for path, is_newest in self.index.other_files():
            if not is_newest:
                shown = self._runs.project.shown(path)
                console.warn(f"note: left out {shown}, which is damaged or no record; `doit judge` on it says why.")
