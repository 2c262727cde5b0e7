"""What one run shows by itself: from its figures and its driver's facts to a record."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from .._model import kinds
from .._model.catalogue import HEALTH, Link
from .._model.finding import Finding
from .._model.gpu import Gpu
from .._model.machine import Machine
from .._model.measurement import Measurement
from .._model.observation import Metrics, NoResults, Observation
from .._model.output import Matrix, Output
from .._model.record import REVISION, Record
from . import (
    ceilings,
    coverage,
    driver_state,
    hardware,
    metric_limits,
    own_links,
    peer_access,
    peer_links,
    scope,
    slow_links,
    wording,
)
from .pairs import Pairs
from .server import Server


def examine(observation: Observation) -> Record:
    machine = observation.machine
    match observation.results:
        case Output() as output:
            record = _of_matrices(Server(output, machine, observation.model))
        case Metrics() as metrics:
            record = _of_metrics(metrics, machine, is_live=observation.is_live)
        case NoResults(reasons, benchmark):
            findings = [*reasons, *hardware.lost_gpus(machine), *driver_state.findings(machine, machine.gpus)]
            record = _record(machine, benchmark, findings)
        case None:
            record = _of_facts(machine, is_live=observation.is_live)
    return replace(
        record.with_findings([*record.findings, *observation.remarks]),
        host=observation.host or record.host,
        time=observation.time,
        source=observation.source,
        settings=dict(observation.settings),
        hidden_gpus=observation.hidden_gpus or UNSET,
        batch=observation.batch or UNSET,
    )


def _record(machine: Machine, benchmark: str, findings: list[Finding]) -> Record:
    gpus = list(machine.gpus)
    return Record(
        verdict="pass",
        findings=findings,
        gpus=gpus,
        driver=machine.driver,
        benchmark=benchmark,
        checks=scope.of_facts(gpus, machine),
        revision=REVISION,
    )


def _is_unknown(findings: list[Finding]) -> bool:
    return any(finding.severity == "unknown" for finding in findings)


def _of_matrices(server: Server) -> Record:
    output, machine = server.output, server.machine
    measurements, sound, doubts = _check_matrices(server)
    squares = [
        Pairs(output, matrix, group)
        for matrix in sound
        if matrix.meaning.link is Link.PEER
        for group in server.peer_groups
    ]
    absent = coverage.AbsentTests(output)
    cut_off = list(peer_access.findings(server, squares, waived=absent.waived_for_no_peers))
    classes = [*own_links.classes(server, sound), *peer_links.classes(server, squares, sound)]
    slow = slow_links.find(classes, lost_access=any(each.kind == kinds.LOST_PEER_ACCESS for each in cut_off))
    findings = [
        *hardware.findings(server),
        # A slow figure convicts no hardware while others use the GPUs.
        *(coverage.gpus_in_use(server.gpus) or wording.findings(server, slow)),
        *cut_off,
        *doubts,
        *coverage.of_log(output),
        *coverage.of_cells(server, sound, squares),
        *absent.findings(len(server.gpus)),
        *coverage.of_checks(output),
        *driver_state.under_load(server.gpus),
    ]
    if measurements:
        findings += coverage.of_gpus(server)
    elif not (output.errors or _is_unknown(findings)):
        text = "Nothing was measured: no test ran, or every test was waived."
        findings.append(Finding("unknown", [], text, "not measured"))
    gpus = server.gpus or list(machine.gpus)
    return replace(
        _record(machine, output.benchmark, findings),
        measurements=measurements,
        host=output.host,
        gpus=gpus,
        driver=output.driver or machine.driver,
        version=output.version,
        checks=scope.of_measurements(measurements) + scope.of_facts(gpus, machine),
    )


class _Checked(NamedTuple):
    measurements: list[Measurement]
    #: The matrices that can be judged.
    sound: list[Matrix]
    #: The first reason of each kind against the others.
    doubts: list[Finding]


def _check_matrices(server: Server) -> _Checked:
    measurements, sound = [], []
    doubts: dict[str, Finding] = {}
    for matrix in server.output.matrices:
        fits = _fits(matrix, len(server.gpus))
        cells = ceilings.measurements(server, matrix, fits=fits)
        if matrix.whole:
            measurements += cells
        if not fits:
            kind = "damaged output"
            text = (
                f"{matrix.key} has {len(matrix.rows)} by {len(matrix.rows[0])} cells, which does not fit the "
                f"{len(server.gpus)} GPU(s) listed: the log was cut short, edited or mixed with another."
            )
        elif cell := ceilings.impossible(server, matrix.meaning, cells):
            kind = "above the physical limit"
            text = (
                f"{server.gpus[cell.column]} shows {cell.value:.1f} GB/s in {cell.test}, above the physical limit of "
                f"{cell.ceiling:g}: the timing, the log or the model's name is wrong."
            )
        else:
            if matrix.whole:
                sound.append(matrix)
            continue
        doubts.setdefault(kind, Finding("unknown", [], text, kind, seen_in=[matrix.key]))
    return _Checked(measurements, sound, list(doubts.values()))


def _fits(matrix: Matrix, gpus: int) -> bool:
    test = matrix.meaning
    rows = gpus if test.link is Link.PEER else 1
    return not test.by_gpu or (len(matrix.rows), len(matrix.rows[0])) == (rows, gpus)


def _of_metrics(metrics: Metrics, machine: Machine, *, is_live: bool) -> Record:
    """A user's live benchmark is no check of the GPUs, so only what happened to them during the run counts."""
    findings = [*metric_limits.findings(metrics), *_shared_gpus(machine)]
    findings += driver_state.findings(machine, machine.gpus, only_of_the_run=is_live)
    record = _record(machine, metrics.benchmark, findings)
    checks = ["metrics"] if metrics.measurements else []
    return replace(record, measurements=metrics.measurements, checks=checks if is_live else checks + record.checks)


def _shared_gpus(machine: Machine) -> Iterator[Finding]:
    for gpu in machine.gpus:
        if gpu.users:
            yield Finding("note", [gpu.index], f"{gpu} was also in use by {gpu.users}.", "GPU shared")


def _of_facts(machine: Machine, *, is_live: bool) -> Record:
    """With no measurement: what the driver already knows."""
    listed = {gpu.index: gpu for gpu in machine.gpus}
    count = max(listed, default=-1) + 1
    gpus = [listed.get(index) or Gpu(index, machine.gpus[0].name) for index in range(count)]
    server = Server(Output(HEALTH, gpus=gpus), machine._replace(gpus=gpus), "")
    findings = list(hardware.findings(server))
    is_excerpt = len(listed) < count
    if is_excerpt:
        findings = [each for each in findings if each.kind != kinds.MISSING_GPU]
    findings += [*hardware.narrowed_links(server), *coverage.of_facts(server)]
    if machine.gpus and not (scope.of_facts(machine.gpus, machine) or _is_unknown(findings)):
        findings.append(Finding("unknown", [], "The driver gave no counter or state to judge by.", "no counters"))
    if is_live:
        findings += coverage.of_live_facts(machine)
    return _record(machine, HEALTH, findings)
