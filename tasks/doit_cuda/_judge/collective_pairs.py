"""Turns the records of nccl-tests' runs between pairs of nodes into a record for each node."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from .._model import kinds
from .._model.catalogue import NCCL_TESTS
from .._model.finding import Finding
from .._model.gpu import Gpu
from .._model.machine import Machine
from .._model.measurement import Measurement
from .._model.observation import Observation
from .._model.pair import End
from .._model.record import Record
from . import collectives, floors, network_paths
from .blame import Blame
from .verdict import judge

#: A pair's outcome says the same as these, and the blame reports it.
_IN_THE_OUTCOME = (kinds.BENCHMARK_ERROR, kinds.WRONG_DATA_OVER_NETWORK, collectives.UNFINISHED)


def is_pair_run(record: Record) -> bool:
    return record.is_of_nccl_tests and bool(record.pairs) and not record.host


def _ends_of(run: Record) -> tuple[End, End]:
    return next(pair.ends for pair in run.pairs or ())


def by_node(runs: Sequence[Record], limits: floors.Floors) -> list[Record]:
    """Runs between the same two nodes cannot tell those apart, so they stay as they are."""
    if len(set(map(_ends_of, runs))) < 2:
        return list(runs)
    blame = Blame(pair for run in runs for pair in run.pairs or ())
    tests = {cell.test for run in runs for cell in run.measurements}
    test = tests.pop() if len(tests) == 1 else ""
    paths_of = network_paths.assess(blame, NCCL_TESTS, network_paths.Tests(test, test))
    runs_of = defaultdict(list)
    for run in runs:
        for end in _ends_of(run):
            runs_of[end].append(run)
    records, findings_of = {}, _share_out_findings(runs, blame)
    for end in sorted(runs_of, key=lambda each: each.node):
        own = runs_of[end]
        paths = paths_of[end.node]._replace(measurements=_list_best_figures(own), version=own[0].version)
        machine, remarks = Machine(gpus=_list_gpus(end, own)), findings_of.get(end, [])
        records[end] = judge(Observation(paths, machine, remarks, host=end.node, source=_find_folder(own)))
    return [*records.values(), *_list_unexplained(runs, records, limits)]


def _list_unexplained(runs: Sequence[Record], records: Mapping[End, Record], limits: floors.Floors) -> list[Record]:
    """Wrong data, or a figure below the site's floor, fails its run even where no node can be blamed."""

    def is_below_floor(record: Record) -> bool:
        return any(each.severity == "fail" for each in floors.findings(record, limits))

    wrong = kinds.WRONG_DATA_OVER_NETWORK
    corrupting = {end for end, record in records.items() if any(each.kind == wrong for each in record.failures)}
    slow = {end for end, record in records.items() if is_below_floor(record)}
    return [
        run
        for run in runs
        if (run.has(wrong) and corrupting.isdisjoint(_ends_of(run)))
        or (is_below_floor(run) and slow.isdisjoint(_ends_of(run)))
    ]


def _share_out_findings(runs: Sequence[Record], blame: Blame) -> dict[End, list[Finding]]:
    """What a log shows by itself goes to its blamed node, or else to the node that shows it with more partners."""
    shown = [(run, each) for run in runs for each in run.findings if each.kind not in _IN_THE_OUTCOME]
    distinct = {(_ends_of(run), finding.kind) for run, finding in shown}
    partners = Counter((end, kind) for ends, kind in distinct for end in ends)
    first_of_kind: dict[End, dict[str, Finding]] = defaultdict(dict)
    for run, finding in shown:
        weights = {end: (end in blame.blamed, partners[end, finding.kind]) for end in _ends_of(run)}
        named = replace(finding, message=f"{run.source}: {finding.message}")
        for end, weight in weights.items():
            if weight == max(weights.values()) or not finding.is_problem:
                first_of_kind[end].setdefault(finding.kind, named)
    return {end: list(findings.values()) for end, findings in first_of_kind.items()}


def _list_best_figures(runs: Sequence[Record]) -> list[Measurement]:
    cells = sorted((cell for run in runs for cell in run.measurements), key=lambda cell: cell.value)
    best = {(cell.test, cell.column): cell for cell in cells}
    return [best[key] for key in sorted(best)]


def _list_gpus(end: End, runs: Sequence[Record]) -> list[Gpu]:
    most = max(([gpu for gpu in run.gpus if gpu.host == end.node] for run in runs), key=len)
    return [Gpu(index, gpu.name, gpu.pci) for index, gpu in enumerate(most)]


def _find_folder(runs: Sequence[Record]) -> str:
    """The one file or folder that holds all these runs."""
    levels = zip(*(run.source.split("/") for run in runs), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
