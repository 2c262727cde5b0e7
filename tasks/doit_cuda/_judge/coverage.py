"""What a run left unmeasured or unjudged, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._model import catalogue
from .._model.catalogue import Link
from .._model.output import Matrix, Output
from .._model.record import Finding
from . import hardware
from .case import Case
from .pairs import Pairs
from .peer_links import fan_row

_ADVICE = {
    "not found!": "Check the name against `nvbandwidth --list`.",
    "status ERROR": "Check the name against `nvbandwidth --list`.",
    "OUT_OF_MEMORY": "Free the GPU's memory; `nvidia-smi` shows who holds it.",
    "NO_DEVICE": "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
    "libcuda.so.1": "This machine has no NVIDIA driver.",
    "UNSUPPORTED_PTX": "The toolkit is newer than the driver: build for these GPUs with arch=, or take an older cuda=.",
    "system not yet initialized": "Check that the fabric manager runs, and that its version is the driver's.",
}
_BETWEEN_GPUS = (Link.PEER, Link.FAN)


def of_log(output: Output) -> Iterator[Finding]:
    """The benchmark's errors, and damage to what it printed."""
    for error in output.errors:
        if not hardware.is_hardware_error(error):
            advice = next((text for sign, text in _ADVICE.items() if sign in error), "")
            text = f"{output.benchmark} reported: {error.rstrip('.')}. {advice}"
            yield Finding("unknown", [], text.strip(), "benchmark error")
    damage = output.damage[:3]
    if [gpu.index for gpu in output.gpus] != list(range(len(output.gpus))):
        damage.append("the list of GPUs has gaps or repeats: the log was edited or mixed with another")
    for text in damage:
        starts_with_a_name = "_" in text.partition(" ")[0]
        yield Finding(
            "unknown", [], f"{text[0] if starts_with_a_name else text[0].upper()}{text[1:]}.", "damaged output"
        )
    if output.unfinished and not (output.errors or damage):
        text = f"The log lacks the closing note that {output.benchmark} prints, so later tests may be missing from it."
        yield Finding("note", [], text, "partial log")
    if guessed := sorted({matrix.key for matrix in output.matrices if matrix.guessed}):
        text = f"The log names no test, so its headings were taken for {', '.join(guessed)}."
        yield Finding("note", [], f"{text} Save the `Running` lines too.", "partial log")


def of_checks(output: Output) -> Iterator[Finding]:
    """How much of the GPUs the probe's checks took in, by the GPU where it was least."""
    least = {unit: min(counts, key=lambda each: each[0] / each[1]) for unit, counts in output.covered.items()}
    parts = []
    if memory := least.get("MiB"):
        parts.append(f"{memory[0] / memory[1]:.1%} of the free memory ({memory[0]} MiB)")
    if sms := least.get("SMs"):
        parts.append(f"{sms[0]} of {sms[1]} SMs")
    if parts:
        where = ", on the GPU where it was least" if len(output.gpus) > 1 else ""
        yield Finding("note", [], f"The checks covered {' and '.join(parts)}{where}.", "covered")
    if sms and sms[0] < sms[1]:
        text = f"The compute check never ran on {sms[1] - sms[0]} of a GPU's {sms[1]} SMs, so they were not judged"
        yield Finding("warn", [], f"{text}: see whether MPS or another job holds them.", "SMs not checked")


class Tests:
    """The tests that were asked for and gave no matrix."""

    def __init__(self, output: Output, requested: Sequence[str]) -> None:
        self._output = output
        self._ran = {matrix.test for matrix in output.matrices}
        absent = [test for test in requested if test not in self._ran and test not in output.waived]
        # Text gives a waived test no name, but only tests between GPUs are ever waived.
        never_waived = (Link.HOST, Link.LOCAL, Link.COMPUTE, Link.HOST_MEMORY)
        waivable = [test for test in absent if catalogue.lookup(test).link not in never_waived]
        self._waived = [*filter(None, output.waived), *waivable[: output.waived.count("")]]
        self._missing = [test for test in absent if test not in self._waived]
        # A TMA test is also waived on a GPU that is too old for it.
        meanings = [test for test in map(catalogue.lookup, self._waived) if test.engine != "tma"]
        between = len(self._waived) < len(output.waived) or any(test.link in _BETWEEN_GPUS for test in meanings)
        self.waived_for_no_peers = between and not any(each.meaning.link in _BETWEEN_GPUS for each in output.matrices)

    def findings(self, gpus: int) -> Iterator[Finding]:
        if self._missing:
            yield Finding("unknown", [], f"Missing from the output: {', '.join(self._missing)}.", "not measured")
        if count := len(self._output.waived):
            what = f"{self._waived[0]} was" if len(self._waived) == count == 1 else f"{count} test(s) were"
            reason = "no pair of GPUs has peer access" if self.waived_for_no_peers else "this machine cannot run them"
            text = f"{what} waived, as {reason if gpus > 1 else 'there is one GPU'}"
            yield Finding("note", [], f"{text}; a waived test does not count as passed.", "waived")
        if unknown := sorted(test for test in self._ran if catalogue.lookup(test).link is Link.UNKNOWN):
            text = f"doit-cuda does not know what {', '.join(unknown)} measures, so it was not judged."
            text += " floors= can give it a limit."
            yield Finding("note" if len(unknown) < len(self._ran) else "warn", [], text, "unknown test")
        elif self._ran and not gpus:
            yield Finding("note", [], "No GPU was judged: this run measured host memory alone.", "no GPU")


def of_cells(case: Case, matrices: Sequence[Matrix], squares: Sequence[Pairs]) -> Iterator[Finding]:
    """Cells that should hold a value and do not, and what was assumed to judge the others."""
    on_switch = [group for group in case.peer_groups if case.models[group[0]].fabric == "switch"]
    lacking: dict[tuple[int, ...], str] = {}
    for matrix in matrices:
        link = matrix.meaning.link
        if link in (Link.HOST, Link.LOCAL) and None in matrix.rows[0]:
            lacking.setdefault(tuple(index for index, value in enumerate(matrix.rows[0]) if value is None), matrix.key)
        elif link is Link.FAN and on_switch and not any(fan_row(matrix)):
            lacking.setdefault(tuple(on_switch[0]), matrix.key)
    for gpus, key in lacking.items():
        yield Finding(
            "unknown", list(gpus), f"{key} has no value for {case.named(gpus)}; measure again.", "not measured"
        )
    if any(pairs.is_direct and pairs.test.engine == "ce" for pairs in squares):
        text = "No pair gets more than a third of NVLink, so this was taken for a board of four with no switch."
        yield Finding("note", [], f"{text} `nvidia-smi topo -m` then shows a third of the links for each.", "no switch")
    if sampled := next((pairs for pairs in squares if pairs.sampled), None):
        text = f"{len(sampled.holes)} pairs of {sampled.matrix.key} were not measured both ways"
        text += ": the pairs were chosen or sampled. Run the test on all pairs."
        yield Finding("unknown", [], text, "pairs not measured")


def of_gpus(case: Case) -> Iterator[Finding]:
    """What is not known of the GPUs that were measured, and those that were not."""
    for group in case.groups:
        if not case.models[group[0]].host:
            yield _no_ceiling(case, group)
    if case.confidential:
        text = "Confidential mode encrypts copies, so they were not held against a ceiling."
        yield Finding("note", [], text, "confidential")
    machine = case.machine
    yield from (Finding("warn", [], gap, "facts not used") for gap in machine.gaps)
    if case.facts_unused:
        text = f"The driver's facts are of {machine.gpus[0].name} GPUs that cannot be matched with the log's"
        yield Finding("note", [], f"{text}, so they were not used.", "facts not used")
    else:
        yield from _hidden(case)


def of_facts(case: Case) -> Iterator[Finding]:
    """The same, where nothing was measured."""
    yield from (Finding("unknown", [], gap, "unreadable") for gap in case.machine.gaps)
    if silent := [gpu.index for gpu in case.gpus if gpu.pci and not (gpu.facts and gpu.facts.health)]:
        text = f"The driver gave no counters for {case.named(silent)}"
        if case.slices.issuperset(silent):
            yield Finding("note", silent, f"{text}, as is usual for a vGPU.", "no counters")
        else:
            yield Finding("unknown", silent, f"{text}: see whether `nvidia-smi -q` answers.", "no counters")
    yield from _hidden(case)


def _hidden(case: Case) -> Iterator[Finding]:
    machine = case.machine
    if machine.unlisted:
        text = f"nvidia-smi counted {len(machine.names)} GPUs and left out {machine.unlisted}: unless `-i` did that"
        yield Finding("warn", [], f"{text}, check `nvidia-smi -L`, and the kernel log for Xid errors.", "missing GPU")
    elif case.gpus and (hidden := len(machine.names) - len(machine.lost) - len(case.gpus)) > 0:
        text = f"{hidden} of this machine's {len(machine.names)} GPUs were hidden from the run, and were not judged."
        yield Finding("note", [], text, "hidden GPUs")


def _no_ceiling(case: Case, group: list[int]) -> Finding:
    name = case.gpus[group[0]].name
    subject = f"{name} is an unknown model" if name else "The log names no GPU model"
    if case.models[group[0]].name:
        subject = f"{name} has no host link that is the same on every machine"
    advice = "" if name else " Name it with model=, or save `nvidia-smi -q -x` beside the log as NAME.xml."
    if case.facts[group[0]].pcie_max_generation:
        return Finding("note", group, f"{subject}, so its ceilings are the driver's.", "unknown model")
    if len(group) > 1:
        return Finding("note", group, f"{subject}, so it was judged by its siblings alone.{advice}", "unknown model")
    return Finding(
        "warn", group, f"{subject} and has no sibling, so its speed was not judged.{advice}", "unknown model"
    )
