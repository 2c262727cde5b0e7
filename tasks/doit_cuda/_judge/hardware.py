"""Hardware that is lost, as the driver or the benchmark reports it. No figure is needed, and no noise explains it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._model.catalogue import PROBE
from .._model.machine import Machine, Nvlinks
from .._model.record import CORRUPT_DATA, LOST_GPU, UNCORRECTABLE, WRONG_RESULT, Finding
from . import health, limits
from .case import Case
from .health_rules import INFOROM

_XID = "look for Xid errors in the kernel log"
# Of the best link's rate. Halfway between a whole link and one with half its lanes.
_SLOW_NVLINK = 0.75
# What an error says, its kind, what it means, and what to do. The first row that matches counts.
_ERRORS = [
    (r"SM [\d,-]+ gave a wrong result", WRONG_RESULT, "An SM computes wrongly", f"take the GPU out of service; {_XID}"),
    (
        r"memory_check: data came back wrong",
        CORRUPT_DATA,
        "A GPU's memory does not keep what is written to it",
        f"take the GPU out of service; {_XID}",
    ),
    (
        r"h_errorFlag == 0|Invalid value when checking the pattern|data came back wrong",
        CORRUPT_DATA,
        "A copy's data came back wrong",
        f"run `dcgmi diag -r 3`, and {_XID}",
    ),
    (
        r"ECC_?UNCORRECTABLE|uncorrectable ECC",
        UNCORRECTABLE,
        "A GPU's memory had an uncorrectable ECC error",
        "`nvidia-smi -q -d ECC,ROW_REMAPPER` shows which; reset it, and return it if the error comes back",
    ),
    (
        r"NVLINK_?UNCORRECTABLE|uncorrectable NVLink",
        UNCORRECTABLE,
        "An NVLink had an uncorrectable error",
        f"check `nvidia-smi nvlink -e`, and {_XID}",
    ),
    (r"GPU.is.lost", LOST_GPU, "A GPU has fallen off the bus", f"{_XID}, and restart the machine"),
    (r"GPU requires reset", LOST_GPU, "The driver asks for a reset", f"{_XID}, and reset the GPU"),
]
_ANY_ERROR = re.compile("|".join(pattern for pattern, *_ in _ERRORS), re.I)


def is_hardware_error(error: str) -> bool:
    return bool(_ANY_ERROR.search(error))


def findings(case: Case) -> Iterator[Finding]:
    yield from _reported(case)
    yield from lost_gpus(case.machine)
    yield from health.findings(case.machine, case.gpus or case.machine.gpus)
    for address in case.machine.bad_inforoms:
        text = f"The GPU at {address} has a corrupted infoROM, where it keeps its record of bad memory: ask the vendor."
        yield Finding("warn", [gpu.index for gpu in case.gpus if gpu.pci == address], text, INFOROM)
    for group in case.boards:
        if case.slices.isdisjoint(group):
            yield from _lost_nvlinks(case, group)
            yield from _slow_nvlinks(case, group)
            yield from _missing(case, group)


def _reported(case: Case) -> Iterator[Finding]:
    output = case.output
    left = output.errors
    for pattern, kind, meaning, next_step in _ERRORS if left else ():
        if errors := [error for error in left if re.search(pattern, error, re.I)]:
            left = [error for error in left if error not in errors]
            gpus = {int(index) for error in errors for index in re.findall(r"GPU (\d{1,3})\b", error)}
            during = f" in {output.stopped_in}" if output.stopped_in else ""
            said = "; ".join(errors) if output.benchmark == PROBE else errors[0]  # the probe has a line for each GPU
            yield Finding("fail", sorted(gpus), f"{meaning}{during} ({said}): {next_step}.", kind)


def lost_gpus(machine: Machine) -> Iterator[Finding]:
    for gpu in machine.lost:
        text = f"The driver counts {gpu} but cannot use it: look for Xid 79 in the kernel log, and restart the machine."
        yield Finding("fail", [], text, LOST_GPU)


def _nvlinks_expected(case: Case, group: list[int], most: int) -> int:
    """A virtual machine may be given part of a board, with only the links among those GPUs up."""
    model, present = case.models[group[0]], max(case.present(group), len(group))
    if model.fabric == "mesh":
        return {8: model.nvlinks, 4: model.nvlinks * 3 // 4}.get(present, 0)
    may_be_part = present == 1 or (model.board_of_four and present < 4)
    return most if may_be_part and most == model.nvlinks * (present - 1) // 3 else model.nvlinks


def _lists_of_nvlinks(case: Case, group: list[int]) -> dict[int, Nvlinks]:
    return {index: found for index in group if (found := case.machine.nvlinks.get(case.gpus[index].uuid))}


def _lost_nvlinks(case: Case, group: list[int]) -> Iterator[Finding]:
    """NVML's count finds a lost link that costs too little to show in a measurement."""
    model = case.models[group[0]]
    counts = {index: links for index in group if (links := case.facts[index].nvlinks) is not None}
    lists = _lists_of_nvlinks(case, group)
    counts |= {index: each.up for index, each in lists.items()}
    if not counts or not model.soldered:
        return
    expected = _nvlinks_expected(case, group, max(counts.values()))
    unseen = {index: model.nvlinks - len(each.rates) for index, each in lists.items() if not each.is_whole}
    if cut := [index for index in unseen if counts[index] < expected <= counts[index] + unseen[index]]:
        text = f"The list of NVLinks leaves out some of the {model.nvlinks} of {case.named(cut)}"
        text += ": it was cut short or filtered, or they are down. Save all of `nvidia-smi nvlink -s`."
        yield Finding("warn" if case.output.matrices else "unknown", cut, text, "NVLinks not listed")
    counts = {index: links + max(unseen.get(index, 0), 0) for index, links in counts.items()}
    lacking = {expected - links for links in counts.values() if links < expected}
    if lacking and (model.fabric == "mesh" or case.present(group) <= 4):  # there a link ends at another GPU
        lacking = {each for each in lacking if each >= limits.DEEPEST.value * max(lacking)}
    for links in sorted(expected - each for each in lacking):
        gpus = [index for index in counts if counts[index] == links]
        bound = "at most " if any(unseen.get(index, 0) > 0 for index in gpus) else ""
        text = f"{case.named(gpus)}: {bound}{links} of {model.nvlinks} NVLinks are up"
        next_step = "check the fabric manager's log, reset the GPUs, then have the board serviced"
        yield Finding("fail", gpus, f"{text}; {next_step}.", "slow peer links")


def _slow_nvlinks(case: Case, group: list[int]) -> Iterator[Finding]:
    lists = _lists_of_nvlinks(case, group)
    best = max((rate for each in lists.values() for rate in each.rates.values()), default=0)
    for index, each in lists.items():
        if slow := {link: rate for link, rate in each.rates.items() if 0 < rate < _SLOW_NVLINK * best}:
            text = f"{case.gpus[index]}: NVLink {', '.join(map(str, slow))} at {min(slow.values()):g} GB/s"
            text += f", where others run at {best:g}; reset the GPUs, then have the board serviced."
            yield Finding("fail", [index], text, "slow peer links")


def _missing(case: Case, group: list[int]) -> Iterator[Finding]:
    model, present = case.models[group[0]], max(case.present(group), len(group))
    next_step = "check `nvidia-smi -L`, and the kernel log for Xid errors"
    if case.machine.nothing_hidden and present > len(group) and not case.machine.lost:
        text = f"The driver has {present} such GPUs and no variable hides one, but CUDA sees {len(group)}"
        yield Finding("warn", [], f"{text}: {next_step}.", "missing GPU")
    elif model.fabric == "switch" and not model.c2c and 4 < present < 8 and not case.gpus[0].host:
        # Boards hold four or eight. A log cannot tell a GPU that is gone from one that was hidden.
        text = f"The run saw {len(group)} {model.name} GPUs, and their board holds 8"
        yield Finding("warn", [], f"{text}: unless the others were hidden, {next_step}.", "missing GPU")


def narrowed_links(case: Case) -> Iterator[Finding]:
    """With no measurement to show what it costs. Only a module's link is sure to be wired whole."""
    for gpu, model, facts in zip(case.gpus, case.models, case.facts, strict=True):
        if model.soldered and not model.c2c and (facts.pcie_width or 16) < (facts.pcie_max_width or 0):
            text = f"{gpu} has a link of x{facts.pcie_width} of x{facts.pcie_max_width} to the host"
            yield Finding("warn", [gpu.index], f"{text}: `doit probe` shows what that costs.", "narrowed host link")
