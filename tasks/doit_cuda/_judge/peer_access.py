"""Pairs of GPUs that cannot reach each other."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from .._model import kinds
from .._model.finding import Finding, Severity, Subject
from .pairs import Pairs, islands, within
from .server import Group, Server
from .slow_links import Ends, Part, blame

_ADVICE = "check `nvidia-smi topo -p2p r`, the kernel log for Xid errors, and the ACS and IOMMU settings"


def findings(server: Server, squares: Sequence[Pairs], *, waived: bool) -> Iterator[Finding]:
    """`waived` is whether a test between GPUs was waived for want of peers."""
    for group in server.peer_groups:
        own = [pairs for pairs in squares if pairs.group is group]
        if any(pairs.speeds for pairs in own):
            yield from _lost_access(server, group, [pairs for pairs in own if not pairs.sampled])
        elif own or waived:
            yield _no_access_at_all(server, group)


def _lost_access(server: Server, group: Group, squares: Sequence[Pairs]) -> Iterator[Finding]:
    """Some pairs have peer access. Over PCIe, it may end at a switch or a socket, but leaves no GPU alone."""
    if not group.model.peers or group.has_slices:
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
    severity: Severity = "fail" if on_switch or len(group.gpus) > max(3, group.present - 1) else "warn"
    next_step = Part.SWITCH.advice if on_switch else _ADVICE
    blamed = blame(dict.fromkeys(lost, 0), list(combinations(group.gpus, 2)))
    for ends in sorted(ends for ends in blamed if len(ends) == 1):
        text = f"{server.named(ends)} has lost peer access that the other GPUs have: {next_step}."
        yield Finding(severity, list(ends), text, kinds.LOST_PEER_ACCESS)
    if apart := sorted(ends for ends in blamed if len(ends) == 2):
        others = f", nor have {len(apart) - 1} more pair(s)" if len(apart) > 1 else ""
        text = (
            f"{server.named(apart[0])} have no peer access to each other{others}, though similar pairs do: {next_step}."
        )
        gpus = sorted({gpu for pair in apart for gpu in pair})
        yield Finding(severity, gpus, text, kinds.LOST_PEER_ACCESS, subject=Subject.LINK)


def _reason_by_design(server: Server, group: Group) -> str:
    model = group.model
    if server.confidential:
        return "confidential mode is on"
    if group.has_slices:
        return "these are vGPUs" if model.vgpu else "MIG is on"
    if not model.peers:
        return "GeForce cards have no peer access"
    if not model.soldered and any(server.facts[index].virtual for index in group.gpus):
        return "PCIe cards in a virtual machine often have no peer access"
    return ""


def _no_access_at_all(server: Server, group: Group) -> Finding:
    model, gpus = group.model, group.gpus
    if reason := _reason_by_design(server, group):
        return Finding("note", [], f"No peer test ran: {reason}.", "no peer access")
    if model.fabric == "switch" or (model.soldered and len(gpus) == 8):
        text = f"No pair of the {len(gpus)} {model.name} GPUs has peer access, though NVLink joins them"
        return Finding("fail", gpus, f"{text}: {Part.SWITCH.advice}.", kinds.LOST_PEER_ACCESS)
    text = f"{server.named(gpus)} have no peer access, so those links were not measured; the platform may forbid it"
    return Finding("warn", gpus, f"{text}: {_ADVICE}.", "no peer access")
