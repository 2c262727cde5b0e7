"""What a run covered and what it left unmeasured or unjudged, so that no pass is taken for more than it is."""

import re
from collections.abc import Iterator, Sequence

from .._model import catalogue, counters, kinds
from .._model.catalogue import Link
from .._model.finding import Finding, Severity
from .._model.gpu import Gpu, Health
from .._model.machine import Machine
from .._model.measurement import Measurement
from .._model.output import Damage, Matrix, Output
from . import hardware, limits, ports
from .pairs import Pairs
from .peer_links import fan_row
from .server import Group, Server

_ADVICE = {
    "not found!": "Check the name against `nvbandwidth --list`.",
    "status ERROR": "Check the name against `nvbandwidth --list`.",
    "OUT_OF_MEMORY": "Free the GPU's memory; `nvidia-smi` shows which process holds it.",
    "NO_DEVICE": "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
    "libcuda.so.1": "This machine has no NVIDIA driver.",
    "UNSUPPORTED_PTX": (
        "The toolkit is newer than the driver: build for these GPUs with arch=, or choose an older toolkit with cuda=."
    ),
    "system not yet initialized": "Check that the fabric manager runs, and that its version matches the driver's.",
}
_BETWEEN_GPUS = (Link.PEER, Link.FAN)
_CHECKS = {
    Link.HOST: "host links",
    Link.PEER: "peer links",
    Link.FAN: "peer links",
    Link.LOCAL: "memory speed",
    Link.COMPUTE: "compute",
    Link.HOST_MEMORY: "host memory",
}


def is_too_small_to_time(output: Output, matrix: Matrix) -> bool:
    """A memory check inside a job may be given only a few MiB of each GPU."""
    sizes = [share.checked for share in output.covered.get("MiB", [])]
    return matrix.test == catalogue.MEMORY_CHECK and bool(sizes) and max(sizes) < limits.LEAST_TIMED_MIB.value


def checks_measured(output: Output, measurements: Sequence[Measurement]) -> list[str]:
    tests = {each.test for each in measurements}
    links = {catalogue.lookup(test).link for test in tests}
    checks = list(dict.fromkeys(name for link, name in _CHECKS.items() if link in links))
    if any(matrix.whole and matrix.test == catalogue.MEMORY_CHECK for matrix in output.matrices):
        checks.append("memory contents")
    return checks


def _has_counters(health: Health) -> bool:
    return any(each is not None for each in (health.ecc, health.uncorrected, health.remap_failed, health.temperature))


def checks_of_driver(gpus: Sequence[Gpu], machine: Machine) -> list[str]:
    healths = [gpu.health for gpu in gpus if gpu.health]
    covered = {
        "counters": any(map(_has_counters, healths)),
        "NVLink states": any(gpu.facts and gpu.facts.nvlinks is not None for gpu in gpus),
        "NVLink errors": any(health.nvlink_recoveries is not None for health in healths),
        "kernel log": machine.xids is not None,
        ports.CHECK: bool(ports.list_judged(machine.ports)),
    }
    return [name for name, is_covered in covered.items() if is_covered]


def gpus_in_use(gpus: Sequence[Gpu]) -> list[Finding]:
    findings = []
    for gpu in gpus:
        if gpu.users:
            text = f"{gpu} was in use by {gpu.users}; measure again when it is idle."
            findings.append(Finding("unknown", [gpu.index], text, kinds.GPU_IN_USE))
    return findings


def of_log(output: Output) -> Iterator[Finding]:
    """The benchmark's errors, and damage to what it printed."""
    for error in output.errors:
        if not hardware.known_error(error):
            advice = next((text for sign, text in _ADVICE.items() if sign in error), "")
            text = f"{output.benchmark} reported: {error.rstrip('.')}. {advice}".strip()
            yield Finding("unknown", [], text, kinds.BENCHMARK_ERROR, seen_in=output.tests_named_in(error))
    damage = output.damage[:3]
    if [gpu.index for gpu in output.gpus] != list(range(len(output.gpus))):
        damage.append(Damage("The list of GPUs has gaps or repeats: the log was edited or mixed with another."))
    for sentence, test in damage:
        yield Finding("unknown", [], sentence, "damaged output", seen_in=[test] if test else [])
    if output.unfinished and not (output.errors or damage):
        text = f"The log lacks the closing note that {output.benchmark} prints, so later tests may be missing from it."
        yield Finding("note", [], text, "partial log")
    if guessed := sorted({matrix.key for matrix in output.matrices if matrix.guessed}):
        text = f"The log names no test, so its headings were taken for {', '.join(guessed)}."
        yield Finding("note", [], f"{text} Save the `Running` lines too.", "partial log")


def of_checks(output: Output) -> Iterator[Finding]:
    """How much of the GPUs the probe's checks took in, by the GPU where it was least."""
    least = {unit: min(shares, key=lambda share: share.ratio) for unit, shares in output.covered.items()}
    memory, sms = least.get("MiB"), least.get("SMs")
    parts = []
    if memory:
        parts.append(f"{memory.ratio:.1%} of the free memory ({memory.checked} MiB)")
    if sms:
        parts.append(f"{sms.checked} of {sms.available} SMs")
    if parts:
        where = ", on the least covered GPU" if len(output.gpus) > 1 else ""
        yield Finding("note", [], f"The checks covered {' and '.join(parts)}{where}.", "covered")
    if sms and sms.checked < sms.available:
        text = (
            f"The compute check never ran on {sms.available - sms.checked} of a GPU's {sms.available} SMs, "
            "so they were not judged: see whether MPS or another job holds them."
        )
        yield Finding("warn", [], text, "SMs not checked", value=sms.checked, reference=sms.available)


def _absent_tests(output: Output) -> tuple[list[str], list[str]]:
    """Of the tests that gave no matrix, those that were waived and those that are missing."""
    ran = {matrix.test for matrix in output.matrices}
    absent = [test for test in output.requested if test not in ran and test not in output.waived]
    # Text gives a waived test no name, but only tests between GPUs are ever waived.
    never_waived = (Link.HOST, Link.LOCAL, Link.COMPUTE, Link.HOST_MEMORY)
    waivable = [test for test in absent if catalogue.lookup(test).link not in never_waived]
    waived = [*filter(None, output.waived), *waivable[: output.waived.count("")]]
    return waived, [test for test in absent if test not in waived]


def waived_for_no_peers(output: Output) -> bool:
    if any(matrix.meaning.link in _BETWEEN_GPUS for matrix in output.matrices):
        return False
    waived, _ = _absent_tests(output)
    some_are_unnamed = len(waived) < len(output.waived)
    # A TMA test is also waived on a GPU that is too old for it.
    named = (test for test in map(catalogue.lookup, waived) if test.engine != "tma")
    return some_are_unnamed or any(test.link in _BETWEEN_GPUS for test in named)


def of_tests(output: Output, gpus: int) -> Iterator[Finding]:
    """The tests that gave no matrix, or one that cannot be judged."""
    waived, missing = _absent_tests(output)
    if missing:
        yield Finding("unknown", [], f"Missing from the output: {', '.join(missing)}.", "not measured")
    if count := len(output.waived):
        what = f"{waived[0]} was" if len(waived) == count == 1 else f"{count} test(s) were"
        if gpus <= 1:
            reason = "there is one GPU"
        elif waived_for_no_peers(output):
            reason = "no pair of GPUs has peer access"
        else:
            reason = "this machine cannot run them"
        yield Finding("note", [], f"{what} skipped, as {reason}; a skipped test does not count as passed.", "waived")
    ran = {matrix.test for matrix in output.matrices}
    if unknown := sorted(test for test in ran if catalogue.lookup(test).link is Link.UNKNOWN):
        text = f"doit-cuda does not know what {', '.join(unknown)} measures, so it was not judged."
        text += " floors= can give it a limit."
        yield Finding("note" if len(unknown) < len(ran) else "warn", [], text, "unknown test", seen_in=unknown)
    elif ran and not gpus:
        yield Finding("note", [], "No GPU was judged: this run measured host memory alone.", "no GPU")


def of_cells(server: Server, matrices: Sequence[Matrix], squares: Sequence[Pairs]) -> Iterator[Finding]:
    """Cells that should hold a value and do not, and what was assumed to judge the others."""
    on_switch = [group.gpus for group in server.peer_groups if group.model.fabric == "switch"]
    lacking: dict[tuple[int, ...], str] = {}
    for matrix in matrices:
        link = matrix.meaning.link
        if link in (Link.HOST, Link.LOCAL) and None in matrix.rows[0]:
            lacking.setdefault(tuple(index for index, value in enumerate(matrix.rows[0]) if value is None), matrix.key)
        elif link is Link.FAN and on_switch and not any(fan_row(matrix)):
            lacking.setdefault(tuple(on_switch[0]), matrix.key)
    for gpus, key in lacking.items():
        text = f"{key} has no value for {server.named(gpus)}; measure again."
        yield Finding("unknown", list(gpus), text, "not measured", seen_in=[key])
    if any(pairs.is_direct and pairs.test.engine == "ce" for pairs in squares):
        text = "No pair gets more than a third of NVLink, so this was taken for a board of four with no switch."
        yield Finding(
            "note", [], f"{text} `nvidia-smi topo -m` should show a third of the links for each pair.", "no switch"
        )
    if sampled := next((pairs for pairs in squares if pairs.sampled), None):
        text = f"{len(sampled.holes)} pairs of {sampled.matrix.key} were not measured both ways"
        text += ": the pairs were chosen or sampled. Run the test on all pairs."
        yield Finding("unknown", [], text, "pairs not measured", seen_in=[sampled.matrix.key])


def of_gpus(server: Server) -> Iterator[Finding]:
    """What is not known of the GPUs that were measured, and those that were not."""
    for group in server.groups:
        if not group.model.host:
            yield _no_ceiling(server, group)
    yield from _of_mig_instances(server)
    if server.confidential:
        text = "Confidential mode encrypts copies, so their speed was not compared with a ceiling."
        yield Finding("note", [], text, kinds.CONFIDENTIAL)
    machine = server.machine
    yield from (Finding("warn", [], gap, "facts not used") for gap in machine.gaps)
    if server.facts_unused:
        text = f"The driver's facts are of {machine.gpus[0].name} GPUs that cannot be matched with the log's"
        yield Finding("note", [], f"{text}, so they were not used.", "facts not used")
    else:
        yield from _hidden(server)


def _of_mig_instances(server: Server) -> Iterator[Finding]:
    """A profile such as 3g.40gb has 3 of the card's slices of SMs, and 40 GB of its memory."""
    for gpu, facts in zip(server.gpus, server.facts, strict=True):
        profile = re.search(r" MIG (?:(\d+)c\.)?(\d+)g\.(\d+)gb", gpu.name)
        if not (profile or facts.mig):
            continue
        share = "only that instance"
        if profile:
            slices = 4 if re.search(r"A30\b|RTX PRO", gpu.name) else 7
            share = f"{profile[1] or profile[2]} of the card's {slices} slices of SMs and {profile[3]} GB of its memory"
        text = f"{gpu} is a MIG instance, so the run covered {share}, and says nothing of other instances."
        yield Finding("note", [gpu.index], text, "MIG instance")


def of_facts(server: Server) -> Iterator[Finding]:
    """What is not known of the GPUs, where nothing was measured."""
    yield from (Finding("unknown", [], gap, "unreadable") for gap in server.machine.gaps)
    shown = server.machine.shown
    if silent := [gpu.index for gpu in server.gpus if (gpu.pci or (gpu.facts and shown)) and not gpu.health]:
        text = f"The driver gave no counters for {server.named(silent)}"
        if all(map(server.is_slice, silent)):
            yield Finding("note", silent, f"{text}, as is usual for a vGPU.", "no counters")
        else:
            yield Finding("unknown", silent, f"{text}: see whether `nvidia-smi -q` answers.", "no counters")
    if server.gpus and shown is not None and (lacking := [each for each in counters.TOPICS if each not in shown]):
        text = f"Not checked, as this output does not show them: {', '.join(lacking)}. `nvidia-smi -q -x` has them all."
        yield Finding("note", [], text, "counters not shown")
    yield from _hidden(server)


def of_live_facts(machine: Machine) -> Iterator[Finding]:
    """What `doit health` asked for and did not get."""
    if not (machine.gpus or machine.lost or machine.hang):
        text = "The driver lists no GPU, or does not answer: check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        yield Finding("unknown", [], text, "no GPU")
    if machine.xids is None:
        text = "The kernel log cannot be read, so Xids were not checked: that takes root, or kernel.dmesg_restrict=0."
        yield Finding("note", [], text, "no kernel log")


def _hidden(server: Server) -> Iterator[Finding]:
    machine = server.machine
    hidden = len(machine.names) - len(machine.lost) - len(server.gpus)
    if machine.unlisted:
        text = f"nvidia-smi counted {len(machine.names)} GPUs and left out {machine.unlisted}: unless `-i` did that"
        yield Finding(
            "warn", [], f"{text}, check `nvidia-smi -L`, and the kernel log for Xid errors.", kinds.MISSING_GPU
        )
    elif server.gpus and hidden > 0:
        text = f"{hidden} of this machine's {len(machine.names)} GPUs were hidden from the run, and were not judged."
        yield Finding("note", [], text, "hidden GPUs")


def _no_ceiling(server: Server, group: Group) -> Finding:
    gpus = group.gpus
    name = server.gpus[gpus[0]].name
    subject = f"{name} is an unknown model" if name else "The log names no GPU model"
    if group.model.name:
        subject = f"{name} has no host link that is the same on every machine"
    advice = "" if name else " Name it with model=, or save `nvidia-smi -q -x` beside the log as NAME.xml."
    severity: Severity = "note"
    if server.facts[gpus[0]].pcie_max_generation:
        text = f"{subject}, so its ceilings come from the driver."
    elif len(gpus) > 1:
        text = f"{subject}, so it was only compared with its siblings, and with the slowest usual PCIe link.{advice}"
    else:
        severity, text = "warn", f"{subject} and has no sibling, so its speed was not judged.{advice}"
    return Finding(severity, gpus, text, "unknown model")
