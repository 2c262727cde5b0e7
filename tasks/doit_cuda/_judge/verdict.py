"""From one run's output and the machine's facts to a record."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .._measure import catalogue
from .._measure.catalogue import Link, Test
from .._measure.output import Matrix, Output
from .._measure.record import CORRUPT_DATA, RANK, Facts, Finding, Gpu, Measurement, Record, in_use, worst
from . import ceilings, host, nvlink, pairs, peers
from .case import Case

_CORRUPT = re.compile(r"h_errorFlag == 0|Invalid value when checking the pattern|data came back wrong")
_ADVICE = {
    "not found!": "Check the name against `nvbandwidth --list`.",
    "status ERROR": "Check the name against `nvbandwidth --list`.",
    "OUT_OF_MEMORY": "Free the GPU's memory; `nvidia-smi` shows who holds it.",
    "NO_DEVICE": "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
    "libcuda.so.1": "This machine has no NVIDIA driver.",
    "UNSUPPORTED_PTX": "The toolkit is newer than the driver: build for these GPUs with arch=, or take an older cuda=.",
}


def judge(
    output: Output,
    facts: Mapping[str, Facts] | None = None,
    floors: Mapping[str, float] | None = None,
    requested: Sequence[str] = (),
) -> Record:
    """`facts` are by PCI address. Each of the `requested` tests must be in the output."""
    case = Case(output, _gpus(output, facts or {}))
    measurements: list[Measurement] = []
    sound: list[tuple[Matrix, Test]] = []
    for matrix in output.matrices:
        test = matrix.meaning
        misfit = _misfit(matrix, test, len(case.gpus))
        found = ceilings.measurements(case, matrix, test, fits=not misfit)
        measurements += found
        if misfit:
            case.report(
                "unknown", "shape", [], "damaged output", f"{misfit}: the log was edited or mixed with another."
            )
        elif cell := ceilings.impossible(case, test, found):
            text = (
                f"{case.gpus[cell.column]} shows {cell.value:.1f} GB/s in "
                f"{cell.test}, above the physical limit of {cell.ceiling:g}"
            )
            case.report(
                "unknown",
                "limit",
                [],
                "above the physical limit",
                f"{text}: the timing or the log is wrong; measure again.",
            )
        elif matrix.whole:
            sound.append((matrix, test))
    _judge_links(case, sound)
    _judge_coverage(case, requested, bool(measurements))
    _judge_floors(case, measurements, floors or {})
    findings = _weigh(case)
    return Record(
        verdict=worst(finding.severity for finding in findings),
        measurements=measurements,
        findings=sorted(findings, key=lambda finding: -RANK[finding.severity]),
        host=output.host,
        gpus=case.gpus,
        driver=output.driver,
        benchmark=output.benchmark,
        version=output.version,
    )


def _gpus(output: Output, facts: Mapping[str, Facts]) -> list[Gpu]:
    if [gpu.index for gpu in output.gpus] != list(range(len(output.gpus))):
        output.damage.append("the list of GPUs has gaps or repeats: the log was edited or mixed with another")
    gpus = [Gpu(index, gpu.name, gpu.pci, gpu.host, facts.get(gpu.pci)) for index, gpu in enumerate(output.gpus)]
    measured = [matrix for matrix in output.matrices if matrix.meaning.by_gpu]
    # An MPI build may list fewer GPUs than it measures: in JSON one node's, and in text one for each process.
    if measured and (not gpus or gpus[0].host or measured[0].meaning.multinode):
        gpus += [Gpu(index, gpus[0].name if gpus else "") for index in range(len(gpus), len(measured[0].rows[0]))]
    return gpus


def _misfit(matrix: Matrix, test: Test, count: int) -> str:
    shape = (len(matrix.rows), len(matrix.rows[0]))
    if not test.by_gpu or shape == (count if test.link is Link.PEER else 1, count):
        return ""
    return f"{matrix.key} has {shape[0]} by {shape[1]} cells, which does not fit the {count} GPU(s) listed"


def _judge_links(case: Case, matrices: list[tuple[Matrix, Test]]) -> None:
    # The sharpest tests first: a GPU that they convict explains its own figures in the others.
    order = {Link.HOST: 0, Link.LOCAL: 1, Link.PEER: 2}
    matrices.sort(key=lambda item: (item[1].latency, order.get(item[1].link, 3), not item[1].plain))
    host_best = 0.0
    for matrix, test in matrices:
        holes = [index for index, value in enumerate(matrix.rows[0]) if value is None]
        if holes and test.link in (Link.HOST, Link.LOCAL):
            case.report(
                "unknown",
                "coverage",
                holes,
                "not measured",
                f"{matrix.key} has no value for {case.named(holes)}; measure again.",
            )
        if test.link is Link.HOST and test.latency:
            host.latency(case, matrix)
        elif test.link is Link.HOST:
            host.bandwidth(case, matrix, test)
            host_best = max(host_best, *(value or 0 for value in matrix.rows[0]))
        elif test.link is Link.LOCAL and not test.latency:
            host.local(case, matrix)
        elif test.link is Link.PEER and test.latency:
            peers.latency(case, matrix)
        elif test.link is Link.PEER:
            peers.bandwidth(case, matrix, test, host_best)
        elif test.link in (Link.FAN, Link.COLLECTIVE):
            peers.fan(case, matrix)
    nvlink.link_counts(case)


def _judge_coverage(case: Case, requested: Sequence[str], measured: bool) -> None:
    output = case.output
    for error in output.errors:
        if _CORRUPT.search(error):
            gpus = [int(index) for index in re.findall(r"GPU (\d{1,3})\b", error)]
            case.state(
                "fail",
                CORRUPT_DATA,
                f"A copy's data came back wrong ({error}): "
                f"run `dcgmi diag -r 3`, and look for Xid errors in the kernel log.",
                gpus,
            )
        else:
            advice = next((text for sign, text in _ADVICE.items() if sign in error), "")
            case.state(
                "unknown", "benchmark error", f"{output.benchmark} reported: {error.rstrip('.')}. {advice}".strip()
            )
    for damage in output.damage[:3]:
        case.state("unknown", "damaged output", f"{damage[0].upper() if ' ' in damage[:4] else damage[0]}{damage[1:]}.")
    if output.unfinished and not (output.errors or output.damage):
        text = f"The log lacks the closing note that {output.benchmark} prints, so later tests may be missing from it."
        case.state("note", "partial log", text)

    ran = {matrix.test for matrix in output.matrices}
    absent = [test for test in requested if test not in ran and test not in output.waived]
    nameless = output.waived.count("")
    # Text gives a waived test no name, but only tests between GPUs are ever waived.
    never_waived = (Link.HOST, Link.LOCAL, Link.HOST_MEMORY)
    waivable = [test for test in absent if catalogue.lookup(test).link not in never_waived][:nameless]
    if missing := [test for test in absent if test not in waivable]:
        case.state("unknown", "not measured", f"Missing from the output: {', '.join(missing)}.")
    if output.waived:
        _judge_waived(case, [*filter(None, output.waived), *waivable])
    if not measured and not any(finding.severity == "unknown" for finding in case.findings):
        case.state("unknown", "not measured", "Nothing was measured: no test ran, or every test was waived.")
    if unknown := sorted(test for test in ran if catalogue.lookup(test).link is Link.UNKNOWN):
        text = f"doit-cuda does not know what {', '.join(unknown)} measures, so it was not judged."
        case.state(
            "note" if len(unknown) < len(ran) else "warn", "unknown test", f"{text} floors= can give it a limit."
        )
    elif measured and not case.gpus:
        case.state("note", "no GPU", "No GPU was judged: this run measured host memory alone.")
    for group in case.groups if measured else ():
        if not case.models[group[0]].name:
            name = case.gpus[group[0]].name
            basis = (
                "it was judged by its siblings alone"
                if len(group) > 1
                else "it has no sibling either, so its speed was not judged"
            )
            subject = f"{name} is an unknown model" if name else "The log names no GPU model"
            case.state(
                "note" if len(group) > 1 else "warn",
                "unknown model",
                f"{subject}, so no ceiling is known: {basis}.",
                group,
            )
    if case.confidential:
        case.state(
            "note", "confidential", "Confidential mode encrypts host copies, so they were not held against a ceiling."
        )


def _judge_waived(case: Case, names: list[str]) -> None:
    count = len(case.output.waived)
    what = f"{', '.join(names)} was" if len(names) == count == 1 else f"{count} test(s) were"
    # A TMA test is also waived on a GPU that is too old for it.
    tests = [test for test in map(catalogue.lookup, names) if test.engine != "tma"]
    between = len(names) < count or any(test.link in (Link.PEER, Link.FAN) for test in tests)
    if len(case.gpus) <= 1:
        case.state("note", "waived", f"{what} waived, as there is one GPU; a waived test does not count as passed.")
    elif between and not any(matrix.meaning.link in (Link.PEER, Link.FAN) for matrix in case.output.matrices):
        for group in case.groups:
            if len(group) > 1:
                pairs.no_access(case, group)
        case.state("note", "waived", f"{what} waived, as no pair of GPUs has peer access.")
    else:
        case.state("note", "waived", f"{what} waived as unsupported here; a waived test does not count as passed.")


def _judge_floors(case: Case, measurements: list[Measurement], floors: Mapping[str, float]) -> None:
    if not floors:
        return
    # A floor on a test with three matrices holds for each direction.
    tests = {matrix.key: matrix.test for matrix in case.output.matrices if matrix.meaning.part != "total"}
    for each in measurements:
        floor = floors.get(each.test) or floors.get(tests.get(each.test, ""))
        if floor and (each.value > floor if each.unit == "ns" else each.value < floor):
            gpus = {each.row, each.column} if catalogue.lookup(each.test).link is Link.PEER else {each.column}
            known = sorted(gpus & set(range(len(case.gpus))))
            text = f"{case.named(known) if known else 'The host'}: {each.test} is {each.value:.1f} {each.unit}"
            case.report(
                "fail",
                "floor",
                known,
                "beyond the site's floor",
                f"{text}, and this site's limit in floors= is {floor:g}.",
            )
    if unused := sorted(floors.keys() - tests.keys() - set(tests.values()) - {each.test for each in measurements}):
        case.state("note", "unused floor", f"floors= names tests that were not measured: {', '.join(unused)}.")


def _weigh(case: Case) -> list[Finding]:
    """A slow figure convicts no hardware while others use the GPUs."""
    busy = in_use(case.gpus)
    findings = [*busy, *case.findings]
    if busy:
        return [each for each in findings if each.severity not in ("warn", "fail") or each.kind == CORRUPT_DATA]
    return findings
