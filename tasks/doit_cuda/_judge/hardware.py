"""Hardware that is lost, as the driver or the benchmark reports it. No figure is needed, and no noise explains it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .._model import kinds
from .._model.catalogue import PROBE
from .._model.finding import Finding, Subject
from .._model.kinds import CORRUPT_DATA, LOST_GPU, UNCORRECTABLE, WRONG_RESULT
from .._model.machine import Machine, Nvlinks
from .._model.output import Output
from . import driver_state, limits
from .counter_rules import INFOROM
from .server import Group, Server

_XID = "look for Xid errors in the kernel log"
# Of the best link's rate. Halfway between a whole link and one with half its lanes.
_SLOW_NVLINK = 0.75


class _Error(NamedTuple):
    """An error of the hardware, as a benchmark reports it."""

    pattern: str
    kind: str
    meaning: str
    next_step: str


# The first row that matches counts.
_ERRORS = [
    _Error(
        r"SM [\d,-]+ gave a wrong result",
        WRONG_RESULT,
        "An SM computes wrongly",
        f"take the GPU out of service; {_XID}",
    ),
    _Error(
        r"memory_check: data came back wrong",
        CORRUPT_DATA,
        "A GPU's memory does not keep what is written to it",
        f"take the GPU out of service; {_XID}",
    ),
    _Error(
        r"h_errorFlag == 0|Invalid value when checking the pattern|data came back wrong",
        CORRUPT_DATA,
        "A copy's data came back wrong",
        f"run `dcgmi diag -r 3`, and {_XID}",
    ),
    _Error(
        r"ECC_?UNCORRECTABLE|uncorrectable ECC",
        UNCORRECTABLE,
        "A GPU's memory had an uncorrectable ECC error",
        "`nvidia-smi -q -d ECC,ROW_REMAPPER` shows which; reset it, and return it if the error comes back",
    ),
    _Error(
        r"NVLINK_?UNCORRECTABLE|uncorrectable NVLink",
        UNCORRECTABLE,
        "An NVLink had an uncorrectable error",
        f"check `nvidia-smi nvlink -e`, and {_XID}",
    ),
    _Error(r"GPU.is.lost", LOST_GPU, "A GPU has fallen off the bus", f"{_XID}, and restart the machine"),
    _Error(r"GPU requires reset", LOST_GPU, "The driver asks for a reset", f"{_XID}, and reset the GPU"),
]


def known_error(error: str) -> _Error | None:
    return next((row for row in _ERRORS if re.search(row.pattern, error, re.I)), None)


def findings(server: Server) -> Iterator[Finding]:
    yield from _reported(server.output)
    yield from lost_gpus(server.machine)
    yield from driver_state.findings(server.machine, server.gpus or server.machine.gpus)
    for address in server.machine.bad_inforoms:
        text = f"The GPU at {address} has a corrupted infoROM, where it keeps its record of bad memory: ask the vendor."
        yield Finding("warn", [gpu.index for gpu in server.gpus if gpu.pci == address], text, INFOROM)
    for group in server.boards:
        if not group.model.vgpu:
            by_uuid = server.machine.nvlinks
            lists = {index: found for index in group.gpus if (found := by_uuid.get(server.gpus[index].uuid))}
            yield from _lost_nvlinks(server, group, lists)
            yield from _slow_nvlinks(server, lists)
            yield from _missing_gpus(server, group)


def _reported(output: Output) -> Iterator[Finding]:
    rows = {error: known_error(error) for error in output.errors}
    for row in _ERRORS:
        errors = [error for error in output.errors if rows[error] is row]
        if not errors:
            continue
        gpus = {int(index) for error in errors for index in re.findall(r"GPU (\d{1,3})\b", error)}
        during = f" in {output.stopped_in}" if output.stopped_in else ""
        said = "; ".join(errors) if output.benchmark == PROBE else errors[0]  # the probe has a line for each GPU
        text = f"{row.meaning}{during} ({said}): {row.next_step}."
        yield Finding("fail", sorted(gpus), text, row.kind, seen_in=output.tests_named_in(said))


def lost_gpus(machine: Machine) -> Iterator[Finding]:
    for gpu in machine.lost:
        text = f"The driver counts {gpu} but cannot use it: look for Xid 79 in the kernel log, and restart the machine."
        yield Finding("fail", [], text, LOST_GPU, subject=Subject.GPU)


def _nvlinks_expected(group: Group, most: int) -> int:
    """A virtual machine may be given part of a board, with only the links among those GPUs up."""
    model, present = group.model, max(group.present, len(group.gpus))
    if model.fabric == "mesh":
        return {8: model.nvlinks, 4: model.nvlinks * 3 // 4}.get(present, 0)
    may_be_part = present == 1 or (model.board_of_four and present < 4)
    return most if may_be_part and most == model.nvlinks * (present - 1) // 3 else model.nvlinks


def _lost_nvlinks(server: Server, group: Group, lists: dict[int, Nvlinks]) -> Iterator[Finding]:
    """NVML's count finds a lost link that costs too little to show in a measurement."""
    model = group.model
    up = {index: links for index in group.gpus if (links := server.facts[index].nvlinks) is not None}
    up |= {index: each.up for index, each in lists.items()}
    in_mig_mode = [index for index in up if server.is_slice(index) and not up[index]]
    up = {index: links for index, links in up.items() if index not in in_mig_mode}
    if in_mig_mode and model.soldered and not re.search("A[18]00", model.name):
        text = f"{server.named(in_mig_mode)}: no NVLink is up. MIG mode explains that only on an A100"
        advice = "check the fabric manager's log"
        yield Finding("warn", in_mig_mode, f"{text}; {advice}.", "NVLinks down", subject=Subject.LINK)
    if not up or not model.soldered:
        return
    expected = _nvlinks_expected(group, max(up.values()))
    if group.present <= 4 and model.board_of_four:  # with no switch, each neighbour loses its links to such a GPU
        expected -= len(in_mig_mode) * model.nvlinks // 3
    if model.fabric == "mesh" and not expected:
        yield from _lost_in_part_of_mesh(server, group, up, lists)
    unlisted = {
        index: max(model.nvlinks - len(each.rates), 0)
        for index, each in lists.items()
        if index in up and not each.is_whole
    }
    most_up = {index: links + unlisted.get(index, 0) for index, links in up.items()}
    if cut := [index for index in unlisted if up[index] < expected <= most_up[index]]:
        text = (
            f"The list of NVLinks leaves out some of the {model.nvlinks} of {server.named(cut)}: "
            "it was cut short or filtered, or they are down. Save all of `nvidia-smi nvlink -s`."
        )
        yield Finding("warn" if server.output.matrices else "unknown", cut, text, "NVLinks not listed")
    short_counts = sorted({links for links in most_up.values() if links < expected})
    links_end_at_gpus = model.fabric == "mesh" or group.present <= 4
    if short_counts and links_end_at_gpus:  # what one GPU loses is also missing at its neighbours
        least_lack = limits.DEEPEST.value * (expected - short_counts[0])
        short_counts = [links for links in short_counts if expected - links >= least_lack]
    for links in short_counts:
        gpus = [index for index in most_up if most_up[index] == links]
        bound = "at most " if any(unlisted.get(index) for index in gpus) else ""
        text = (
            f"{server.named(gpus)}: {bound}{links} of {model.nvlinks} NVLinks are up; "
            "check the fabric manager's log, reset the GPUs, then have the board serviced."
        )
        yield Finding("fail", gpus, text, kinds.SLOW_PEER_LINKS, subject=Subject.LINK, value=links, reference=expected)


def _lost_in_part_of_mesh(
    server: Server, group: Group, up: dict[int, int], lists: dict[int, Nvlinks]
) -> Iterator[Finding]:
    """Of a board of eight, a virtual machine gets one, two or four GPUs. Their links to the others are down."""
    whole, present = group.model.nvlinks, max(group.present, len(group.gpus))
    listed = {index: len(each.rates) for index, each in lists.items() if not each.is_whole}
    down = {index: listed.get(index, whole) - links for index, links in up.items()}
    is_such_a_part = len(up) == present <= 2 and len(set(up.values())) == 1 and (present == 2 or not any(up.values()))
    gpus = [index for index, links in down.items() if links > 0]
    if not gpus or is_such_a_part:
        return
    text = (
        f"{server.named(gpus)}: {sum(down.values())} NVLink(s) are down, and {present} of the board's 8 GPUs are listed"
    )
    if sum(down.values()) > whole * (8 - present):
        advice = "the missing GPUs do not explain so many; reset the GPUs, then have the board serviced"
        yield Finding("fail", gpus, f"{text}: {advice}.", kinds.SLOW_PEER_LINKS, subject=Subject.LINK)
    else:
        advice = "the links are lost, or lead to a GPU that is; check `nvidia-smi -L` and `nvidia-smi topo -m`"
        yield Finding("warn", gpus, f"{text}: {advice}.", "NVLinks down", subject=Subject.LINK)


def _slow_nvlinks(server: Server, lists: dict[int, Nvlinks]) -> Iterator[Finding]:
    best = max((rate for each in lists.values() for rate in each.rates.values()), default=0)
    for index, each in lists.items():
        slow = {link: rate for link, rate in each.rates.items() if 0 < rate < _SLOW_NVLINK * best}
        if slow:
            text = (
                f"{server.gpus[index]}: NVLink {', '.join(map(str, slow))} at {min(slow.values()):g} GB/s, "
                f"where others run at {best:g}; reset the GPUs, then have the board serviced."
            )
            ports = [f"NVLink {link}" for link in slow]
            yield Finding("fail", [index], text, kinds.SLOW_PEER_LINKS, subject=Subject.PORT, ports=ports)


def _missing_gpus(server: Server, group: Group) -> Iterator[Finding]:
    model, seen = group.model, len(group.gpus)
    present = max(group.present, seen)
    next_step = "check `nvidia-smi -L`, and the kernel log for Xid errors"
    if server.machine.nothing_hidden and present > seen and not (server.machine.lost or server.machine.has_mig):
        text = f"The driver has {present} such GPUs and no variable hides one, but CUDA sees {seen}"
        yield Finding("warn", [], f"{text}: {next_step}.", kinds.MISSING_GPU)
    elif model.fabric == "switch" and not model.c2c and 4 < present < 8 and not server.gpus[0].host:
        # Boards hold four or eight. A log cannot tell a GPU that is gone from one that was hidden.
        text = f"The run saw {present if server.machine.has_mig else seen} {model.name} GPUs, and their board holds 8"
        yield Finding("warn", [], f"{text}: unless the others were hidden, {next_step}.", kinds.MISSING_GPU)


def narrowed_links(server: Server) -> Iterator[Finding]:
    """For a check with no measurement that could show what such a link costs."""
    for gpu, facts in zip(server.gpus, server.facts, strict=True):
        if server.has_narrowed_link(gpu.index):
            text = f"{gpu} has a link of x{facts.pcie_width} of x{facts.pcie_max_width} to the host"
            yield Finding(
                "warn",
                [gpu.index],
                f"{text}: `doit probe` shows what that costs.",
                "narrowed host link",
                subject=Subject.LINK,
            )
