"""From one run's output and the machine's facts to a record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._model.catalogue import Link
from .._model.machine import HEALTH, Machine
from .._model.output import Matrix, Output
from .._model.record import Finding, Gpu, Measurement, Record, in_use
from . import (
    ceilings,
    coverage,
    floors,
    hardware,
    health,
    own_links,
    peer_access,
    peer_links,
    scope,
    slow_links,
    wording,
)
from .case import Case
from .pairs import Pairs

_NO_FACTS = Machine()


def judge(
    output: Output,
    machine: Machine = _NO_FACTS,
    site_floors: Mapping[str, float] | None = None,
    requested: Sequence[str] = (),
    model: str = "",
) -> Record:
    """Each of the `requested` tests must be in the output. `model` is for GPUs that nothing else names."""
    case = Case(output, machine, model)
    record = Record(
        verdict="pass",
        host=output.host,
        gpus=case.gpus or list(machine.gpus),
        driver=output.driver or machine.driver,
        benchmark=output.benchmark,
        version=output.version,
    )
    sound, doubts = _read_matrices(case, record.measurements)
    squares = [
        Pairs(case, matrix, group) for matrix in sound if matrix.meaning.link is Link.PEER for group in case.peer_groups
    ]
    tests = coverage.Tests(output, requested)
    cut_off = list(peer_access.findings(case, squares, waived=tests.waived_for_no_peers))
    classes = (*own_links.classes(case, sound), *peer_links.classes(case, squares, sound))
    faults = slow_links.gravest(
        (fault for each in classes for fault in slow_links.faults(each)),
        lost_access=any(finding.kind == peer_access.LOST for finding in cut_off),
    )
    record.add(
        *hardware.findings(case),
        # A slow figure convicts no hardware while others use the GPUs.
        *(in_use(case.gpus) or wording.findings(case, faults)),
        *cut_off,
        *doubts,
        *coverage.of_log(output),
        *coverage.of_cells(case, sound, squares),
        *tests.findings(len(case.gpus)),
        *coverage.of_checks(output),
        *health.under_load(case.gpus),
    )
    if record.measurements:
        record.add(*coverage.of_gpus(case))
    elif not (output.errors or any(finding.severity == "unknown" for finding in record.findings)):
        text = "Nothing was measured: no test ran, or every test was waived."
        record.add(Finding("unknown", [], text, "not measured"))
    floors.apply(record, site_floors or {})
    record.checks = scope.checks(record, machine)
    return record


def of_facts(machine: Machine) -> Record:
    """With no measurement: what the driver already knows."""
    listed = {gpu.index: gpu for gpu in machine.gpus}
    count = max(listed, default=-1) + 1
    gpus = [listed.get(index) or Gpu(index, machine.gpus[0].name) for index in range(count)]
    case = Case(Output(HEALTH, gpus=gpus), machine._replace(gpus=gpus), "")
    record = Record(verdict="pass", gpus=list(machine.gpus), driver=machine.driver, benchmark=HEALTH)
    is_excerpt = len(listed) < count
    record.add(*(each for each in hardware.findings(case) if not (is_excerpt and each.kind == "missing GPU")))
    record.add(*hardware.narrowed_links(case), *coverage.of_facts(case))
    record.checks = scope.checks(record, machine)
    if machine.gpus and not (record.checks or any(each.severity == "unknown" for each in record.findings)):
        record.add(Finding("unknown", [], "The driver gave no counter or state to judge by.", "no counters"))
    return record


def _read_matrices(case: Case, measurements: list[Measurement]) -> tuple[list[Matrix], list[Finding]]:
    """Fills `measurements`. Gives the matrices that can be judged, and the first reason of each kind against others."""
    sound = []
    doubts: dict[str, str] = {}
    for matrix in case.output.matrices:
        misfit = _misfit(matrix, len(case.gpus))
        found = ceilings.measurements(case, matrix, fits=not misfit)
        if matrix.whole:
            measurements += found
        if misfit:
            doubts.setdefault("damaged output", f"{misfit}: the log was cut short, edited or mixed with another.")
        elif cell := ceilings.impossible(case, matrix.meaning, found):
            text = f"{case.gpus[cell.column]} shows {cell.value:.1f} GB/s in {cell.test}"
            text += f", above the physical limit of {cell.ceiling:g}: the timing, the log or the model's name is wrong."
            doubts.setdefault("above the physical limit", text)
        elif matrix.whole:
            sound.append(matrix)
    return sound, [Finding("unknown", [], text, kind) for kind, text in doubts.items()]


def _misfit(matrix: Matrix, count: int) -> str:
    test, shape = matrix.meaning, (len(matrix.rows), len(matrix.rows[0]))
    if not test.by_gpu or shape == (count if test.link is Link.PEER else 1, count):
        return ""
    return f"{matrix.key} has {shape[0]} by {shape[1]} cells, which does not fit the {count} GPU(s) listed"
