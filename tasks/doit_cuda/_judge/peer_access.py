"""Pairs of GPUs that cannot reach each other."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from .._model import kinds
from .._model.finding import Finding, Severity, Subject
from . import advice
from .limits import Part
from .pairs import Pairs, islands, within
from .server import Server
from .slow_links import Ends, blame


def findings(server: Server, squares: Sequence[Pairs], *, waived: bool) -> Iterator[Finding]:
    """`waived` is whether a test between GPUs was waived for want of peers."""
    for group in server.peer_groups:
        own = [pairs for pairs in squares if pairs.group is group]
        if any(pairs.speeds for pairs in own):
            yield from _lost_access(server, group, [pairs for pairs in own if not pairs.sampled])
        elif own or waived:
            yield _no_access_at_all(server, group)


def _lost_access(server: Server, group: Sequence[int], squares: Sequence[Pairs]) -> Iterator[Finding]:
    """Some pairs have peer access. Over PCIe, it may end at a switch or a socket, but leaves no GPU alone."""
    if not server.models[group[0]].peers or server.slices.intersection(group):
        return
    lost: set[Ends] = set()
    for pairs in squares:
        if pairs.fabric is Part.SWITCH:
            lost.update(pairs.holes)
        elif pairs.fabric is not Part.MESH and pairs.holes:
            island = islands(pairs.speeds)
            is_tree = pairs.model.knows_fabric  # an unknown model may be a mesh
            lost.update(pair for pair in pairs.holes if is_tree and within(island, pair))
            lost.update(pair for pair in pairs.holes if not island.keys() >= set(pair))
    if not lost:
        return
    on_switch = any(pairs.fabric is Part.SWITCH for pairs in squares)
    # Of three cards, or of some of a machine's, the odd one may simply be alone on the other socket.
    severity: Severity = "fail" if on_switch or len(group) > max(3, server.present(group) - 1) else "warn"
    next_step = advice.NVLINKS if on_switch else advice.PEER_ACCESS
    blamed = blame(dict.fromkeys(lost, 0), list(combinations(group, 2)))
    for ends in sorted(ends for ends in blamed if len(ends) == 1):
        text = f"{server.named(ends)} has lost peer access that the other GPUs have: {next_step}."
        yield Finding(severity, list(ends), text, kinds.LOST_PEER_ACCESS)
    if apart := sorted(ends for ends in blamed if len(ends) == 2):
        others = f", nor have {len(apart) - 1} more pair(s)" if len(apart) > 1 else ""
        text = (
            f"{server.named(apart[0])} have no peer access to each other{others}, though their like have: {next_step}."
        )
        gpus = sorted({gpu for pair in apart for gpu in pair})
        yield Finding(severity, gpus, text, kinds.LOST_PEER_ACCESS, subject=Subject.LINK)


def _reason_by_design(server: Server, group: Sequence[int]) -> str:
    model = server.models[group[0]]
    if server.confidential:
        return "confidential mode is on"
    if server.slices.intersection(group):
        return "these are vGPUs" if model.vgpu else "MIG is on"
    if not model.peers:
        return "GeForce cards have no peer access"
    if not model.soldered and any(server.facts[index].virtual for index in group):
        return "PCIe cards in a virtual machine often have no peer access"
    return ""


def _no_access_at_all(server: Server, group: Sequence[int]) -> Finding:
    model = server.models[group[0]]
    if reason := _reason_by_design(server, group):
        return Finding("note", [], f"No peer test ran: {reason}.", "no peer access")
    if model.fabric == "switch" or (model.soldered and len(group) == 8):
        text = f"No pair of the {len(group)} {model.name} GPUs has peer access, though NVLink joins them"
        return Finding("fail", list(group), f"{text}: {advice.NVLINKS}.", kinds.LOST_PEER_ACCESS)
    text = f"{server.named(group)} reach no peer, so those links were not measured; the platform may forbid it"
    return Finding("warn", list(group), f"{text}: {advice.PEER_ACCESS}.", "no peer access")
