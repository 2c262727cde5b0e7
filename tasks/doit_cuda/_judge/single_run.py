"""What one run shows by itself: from its figures and its driver's facts to a record."""

from msgspec import UNSET
from msgspec.structs import replace

from .._model import kinds
from .._model.catalogue import HEALTH, Link
from .._model.collective import Collectives
from .._model.finding import Finding
from .._model.gpu import Gpu
from .._model.machine import Machine
from .._model.measurement import Measurement
from .._model.observation import Metrics, NoResults, Observation, Paths
from .._model.output import Matrix, Output
from .._model.record import REVISION, Record, timestamp
from . import (
    ceilings,
    collectives,
    coverage,
    driver_state,
    hardware,
    metric_limits,
    own_links,
    peer_access,
    peer_links,
    ports,
    slow_links,
    stragglers,
    wording,
)
from .pairs import Pairs
from .server import Server


def examine(observation: Observation) -> Record:
    results, machine = observation.results, observation.machine
    record = Record(
        verdict="pass",
        host=observation.host,
        time=observation.time,
        gpus=list(machine.gpus),
        driver=machine.driver,
        benchmark=results.benchmark if results else HEALTH,
        settings=dict(observation.settings),
        source=observation.source,
        checks=coverage.checks_of_driver(machine.gpus, machine),
        hidden_gpus=observation.hidden_gpus or UNSET,
        batch=observation.batch or UNSET,
        revision=REVISION,
        ports=list(machine.ports) or UNSET,
    )
    if observation.is_live:
        record.gpus_counted = len(machine.names) if machine.names or machine.has_no_gpu else UNSET
        record.boot = machine.boot or UNSET
        record.booted = timestamp(machine.booted) if machine.booted else UNSET
    match results:
        case Output():
            record = _with_matrices(record, Server(results, machine, observation.model))
        case Metrics():
            record = _with_metrics(record, results, machine, is_live=observation.is_live)
        case Collectives():
            record = collectives.examine(record, results, observation.model)
        case Paths():
            record = _with_paths(record, results)
        case NoResults(reasons):
            record.findings = [*reasons, *hardware.lost_gpus(machine), *driver_state.findings(machine, machine.gpus)]
        case None:
            record.findings = _of_facts(machine, is_live=observation.is_live)
    return record.with_findings([*record.findings, *observation.remarks])


def _is_unknown(findings: list[Finding]) -> bool:
    return any(finding.severity == "unknown" for finding in findings)


def _with_matrices(record: Record, server: Server) -> Record:
    output = server.output
    measurements = []
    # The matrices that can be judged, and the first reason of each kind against the others
    sound = []
    doubts: dict[str, Finding] = {}
    for matrix in output.matrices:
        if coverage.is_too_small_to_time(output, matrix):
            continue
        cells = ceilings.measurements(server, matrix)
        if matrix.whole:
            measurements += cells
        if doubt := _doubt(server, matrix, cells):
            doubts.setdefault(doubt.kind, doubt)
        elif matrix.whole:
            sound.append(matrix)
    squares = [
        Pairs(output, matrix, group)
        for matrix in sound
        if matrix.meaning.link is Link.PEER
        for group in server.peer_groups
    ]
    cut_off = list(peer_access.findings(server, squares, waived=coverage.waived_for_no_peers(output)))
    classes = [*own_links.classes(server, sound), *peer_links.classes(server, squares, sound)]
    slow = slow_links.find(classes, lost_access=any(each.kind == kinds.LOST_PEER_ACCESS for each in cut_off))
    findings = [
        *hardware.findings(server),
        # A slow figure convicts no hardware while others use the GPUs.
        *(coverage.gpus_in_use(server.gpus) or wording.findings(server, slow)),
        *cut_off,
        *doubts.values(),
        *coverage.of_log(output),
        *coverage.of_cells(server, sound, squares),
        *coverage.of_tests(output, len(server.gpus)),
        *coverage.of_checks(output),
        *driver_state.under_load(server.gpus),
    ]
    blamed = {index for each in findings if each.kind == kinds.SLOW_COMPUTE for index in each.gpus}
    findings += (each for each in stragglers.findings(server) if blamed.isdisjoint(each.gpus))
    checks = coverage.checks_measured(output, measurements)
    if measurements or checks:
        findings += coverage.of_gpus(server)
    elif not (output.errors or _is_unknown(findings)):
        text = "Nothing was measured: no test ran, or every test was waived."
        findings.append(Finding("unknown", [], text, "not measured"))
    gpus = server.gpus or record.gpus
    return replace(
        record,
        measurements=measurements,
        findings=findings,
        host=record.host or output.host,
        gpus=gpus,
        hidden_gpus=_count_cards_behind_mig(server) or record.hidden_gpus,
        driver=output.driver or record.driver,
        version=output.version,
        checks=checks + coverage.checks_of_driver(gpus, server.machine),
    )


def _count_cards_behind_mig(server: Server) -> int:
    machine = server.machine
    if not (server.gpus and machine.has_mig):
        return 0
    return max(len(machine.names) - len(machine.lost) - len({gpu.pci or gpu.index for gpu in server.gpus}), 0)


def _doubt(server: Server, matrix: Matrix, cells: list[Measurement]) -> Finding | None:
    if not matrix.fits(len(server.gpus)):
        text = (
            f"{matrix.key} has {len(matrix.rows)} by {len(matrix.rows[0])} cells, which does not fit the "
            f"{len(server.gpus)} GPU(s) listed: the log was cut short, edited or mixed with another."
        )
        return Finding("unknown", [], text, "damaged output", seen_in=[matrix.key])
    if cell := ceilings.impossible(server, matrix.meaning, cells):
        text = (
            f"{server.gpus[cell.column]} shows {cell.value:.1f} GB/s in {cell.test}, above the physical limit of "
            f"{cell.ceiling:g}: the timing, the log or the model's name is wrong."
        )
        return Finding("unknown", [], text, "above the physical limit", seen_in=[matrix.key])
    return None


def _with_metrics(record: Record, metrics: Metrics, machine: Machine, *, is_live: bool) -> Record:
    """A user's live benchmark is no check of the GPUs, so only what happened to them during the run counts."""
    findings = list(metric_limits.findings(metrics))
    for gpu in machine.gpus:
        if gpu.users:
            findings.append(Finding("note", [gpu.index], f"{gpu} was also in use by {gpu.users}.", "GPU shared"))
    checks = ["metrics"] if metrics.measurements else []
    if is_live:
        machine = driver_state.during_the_run(machine)
    else:
        checks += record.checks
    findings += driver_state.findings(machine, machine.gpus)
    return replace(record, measurements=metrics.measurements, findings=findings, checks=checks)


def _with_paths(record: Record, paths: Paths) -> Record:
    """The test of the network is no check of the GPUs."""
    return replace(
        record,
        pairs=list(paths.pairs) or UNSET,
        measurements=list(paths.measurements),
        findings=list(paths.findings),
        version=paths.version,
        checks=["network"] if paths.measurements else [],
    )


def _of_facts(machine: Machine, *, is_live: bool) -> list[Finding]:
    """With no measurement: what the driver already knows."""
    listed = {gpu.index: gpu for gpu in machine.gpus}
    count = max(listed, default=-1) + 1
    gpus = [listed.get(index) or Gpu(index, machine.gpus[0].name) for index in range(count)]
    server = Server(Output(HEALTH, gpus=gpus), machine._replace(gpus=gpus), "")
    findings = list(hardware.findings(server))
    is_excerpt = len(listed) < count
    if is_excerpt:
        findings = [each for each in findings if each.kind != kinds.MISSING_GPU]
    findings += [*hardware.narrowed_links(server), *stragglers.findings(server), *coverage.of_facts(server)]
    checks_of_gpus = set(coverage.checks_of_driver(machine.gpus, machine)) - {ports.CHECK}
    if machine.gpus and not (checks_of_gpus or _is_unknown(findings)):
        text = "The driver gave no counter or state to judge by: see whether `nvidia-smi -q` answers."
        findings.append(Finding("unknown", [], text, "no counters"))
    if is_live:
        findings += coverage.of_live_facts(machine)
    return findings
