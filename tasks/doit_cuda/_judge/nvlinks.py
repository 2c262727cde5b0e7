"""NVLinks that are down or slow, as the driver reports them."""

import re
from collections.abc import Iterator

from .._model import kinds
from .._model.finding import Finding, Subject
from .._model.machine import Nvlinks
from . import limits
from .server import Group, Server

# Of the best link's rate. Halfway between a whole link and one with half its lanes.
_SLOW_NVLINK = 0.75


def findings(server: Server, group: Group) -> Iterator[Finding]:
    model, by_uuid = group.model, server.machine.nvlinks
    lists = {index: found for index in group.gpus if (found := by_uuid.get(server.gpus[index].uuid))}
    up = {index: links for index in group.gpus if (links := server.facts[index].nvlinks) is not None}
    up |= {index: each.up for index, each in lists.items()}
    in_mig_mode = [index for index in up if server.is_slice(index) and not up[index]]
    up = {index: links for index, links in up.items() if index not in in_mig_mode}
    if in_mig_mode and model.soldered and not re.search("A[18]00", model.name):
        text = f"{server.named(in_mig_mode)}: no NVLink is up. MIG mode explains that only on an A100"
        advice = "check the fabric manager's log"
        yield Finding("warn", in_mig_mode, f"{text}; {advice}.", "NVLinks down", subject=Subject.LINK)
    if up and model.soldered:
        expected = _nvlinks_expected(group, max(up.values()))
        if group.present <= 4 and model.board_of_four:  # with no switch, a neighbour loses its links to such a GPU
            expected -= len(in_mig_mode) * model.nvlinks // 3
        if model.fabric == "mesh" and not expected:
            yield from _lost_in_part_of_mesh(server, group, up, lists)
        else:
            yield from _lost_nvlinks(server, group, up, lists, expected)
    yield from _slow_nvlinks(server, lists)


def _nvlinks_expected(group: Group, most: int) -> int:
    """A virtual machine may be given part of a board, with only the links among those GPUs up."""
    model, present = group.model, max(group.present, len(group.gpus))
    if model.fabric == "mesh":
        return {8: model.nvlinks, 4: model.nvlinks * 3 // 4}.get(present, 0)
    may_be_part = present == 1 or (model.board_of_four and present < 4)
    return most if may_be_part and most == model.nvlinks * (present - 1) // 3 else model.nvlinks


def _lost_nvlinks(
    server: Server, group: Group, up: dict[int, int], lists: dict[int, Nvlinks], expected: int
) -> Iterator[Finding]:
    """NVML's count finds a lost link that costs too little to show in a measurement."""
    model = group.model
    unlisted = {
        index: max(model.nvlinks - len(each.rates), 0)
        for index, each in lists.items()
        if index in up and not each.is_whole
    }
    most_up = {index: links + unlisted.get(index, 0) for index, links in up.items()}
    if cut := [index for index in unlisted if up[index] < expected <= most_up[index]]:
        text = (
            f"The list of NVLinks leaves out some of the {model.nvlinks} of {server.named(cut)}: "
            "the list was cut short or filtered, or those links are down. Save all of `nvidia-smi nvlink -s`."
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
        advice = "the links have failed, or lead to a missing GPU; check `nvidia-smi -L` and `nvidia-smi topo -m`"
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
