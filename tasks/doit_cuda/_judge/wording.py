"""Slow links as findings that an operator can read. A cause is named only where the driver's facts show it."""

from collections.abc import Hashable, Iterator, Sequence

from .._model import kinds
from .._model.catalogue import Link
from .._model.finding import Finding, Subject
from . import limits
from .server import Server
from .slow_links import Part, SlowLink

_MOST_PAIRS = 8


def findings(server: Server, slow_links: Sequence[SlowLink]) -> Iterator[Finding]:
    """A finding for each slow link. Those that are alike below a ceiling share one, as do many slow pairs."""
    many_pairs = sum(len(slow.ends) == 2 for slow in slow_links) > _MOST_PAIRS
    alike: dict[Hashable, list[SlowLink]] = {}
    for slow in slow_links:
        is_shared = slow.by_ceiling or (many_pairs and len(slow.ends) == 2)
        key = (slow.severity, slow.by_ceiling, _kind(slow), _advice(server, slow), is_shared or slow.ends)
        alike.setdefault(key, []).append(slow)
    for group in alike.values():
        yield _finding(server, group)


def _kind(slow: SlowLink) -> str:
    part = slow.part
    if part is Part.MEMORY:
        return kinds.SLOW_MEMORY
    if part is Part.COMPUTE:
        return kinds.SLOW_COMPUTE
    if slow.matrix.meaning.latency:
        return "high host latency" if part is Part.HOST_LINK else "high peer latency"
    if part is Part.HOST_LINK:
        if slow.severity == "fail":
            return kinds.SLOW_HOST_LINK
        return "host link below the card's ceiling" if slow.by_ceiling else "uneven host link"
    if part is Part.PCIE_PATH and slow.by_ceiling:
        return kinds.SLOW_PCIE_PEERS
    if len(slow.ends) > 2:
        return "no bridge"
    return kinds.SLOW_PAIR if len(slow.ends) == 2 and not slow.by_ceiling else kinds.SLOW_PEER_LINKS


def _where(slow: SlowLink) -> str:
    test = slow.matrix.meaning
    if slow.part is Part.MEMORY:
        return "within its memory"
    if slow.part is Part.COMPUTE:
        return "in its tensor cores"
    if slow.part is Part.HOST_LINK:
        return "to the host" if test.to_host or test.latency else "from the host"
    if slow.rule is limits.MESH:
        return "over all its NVLinks together"
    if test.link is not Link.PEER:
        return "with all its peers at once"
    return "with each other" if len(slow.ends) == 2 else "with a peer"


def _share(ratio: float) -> str:
    nearest_twentieth = round(ratio * 20) / 20
    return {0.5: "half", 0.25: "a quarter"}.get(nearest_twentieth, f"{ratio:.0%}")


def _as_printed(server: Server, slow: SlowLink) -> tuple[float, float]:
    """The link's figure and its reference, in the matrix's own terms."""
    test = slow.matrix.meaning
    if test.latency:
        return 1 / slow.speed, 1 / slow.reference
    directions = test.directions(server.output.release)
    return slow.speed * directions, slow.reference * directions


def _figures(server: Server, slow: SlowLink) -> str:
    """Such as '27.5 GB/s from the host (TEST), half of its siblings' 55.0'."""
    matrix = slow.matrix
    value, reference = _as_printed(server, slow)
    like = "its siblings'" if slow.part in (Part.HOST_LINK, Part.MEMORY, Part.COMPUTE) else "the best"
    if matrix.meaning.latency:
        return f"{value:.0f} ns {_where(slow)} ({matrix.key}), against {like} {reference:.0f}"
    text = f"{value:.1f} {matrix.meaning.unit} {_where(slow)} ({matrix.key})"
    if slow.by_ceiling:
        return f"{text}, {slow.share:.0%} of the ceiling of {reference:.4g}"
    return f"{text}, {_share(slow.share)} of {like} {reference:.1f}"


def _finding(server: Server, alike: Sequence[SlowLink]) -> Finding:
    worst = min(alike, key=lambda slow: slow.share)
    gpus = sorted({gpu for slow in alike for gpu in slow.ends})
    if len(alike) == 1:
        text = f"{server.named(gpus)} {'gets' if len(gpus) == 1 else 'get'} {_figures(server, worst)}"
    else:
        text = f"{server.named(gpus)} are slow; {server.named(worst.ends)} at {_figures(server, worst)}"
    if worst.by_ceiling and server.output.small_buffer:
        text += ", but the buffer was small; run with the default size."
        return Finding("unknown", gpus, text, "small buffer", seen_in=[worst.matrix.key])
    value, reference = _as_printed(server, worst)
    return Finding(
        worst.severity,
        gpus,
        f"{text}: {_advice(server, worst)}.",
        _kind(worst),
        worst.matrix.key,
        subject=Subject.GPU if worst.part in (Part.MEMORY, Part.COMPUTE) else Subject.LINK,
        value=value,
        reference=reference,
    )


def _advice(server: Server, slow: SlowLink) -> str:
    if slow.part is Part.HOST_LINK:
        return _host_link_advice(server, slow)
    up, full = server.facts[slow.ends[0]].nvlinks, server.models[slow.ends[0]].nvlinks
    if slow.part is Part.SWITCH and len(slow.ends) == 1 and up is not None and up < full:
        return f"{up} of its {full} NVLinks are up; reset the GPU, then have the board serviced"
    return slow.part.advice


def _repair(server: Server, index: int, for_a_card: str) -> str:
    if server.facts[index].virtual or server.models[index].vgpu:
        return "this is a virtual machine, so ask whoever runs its host"
    return "restart the machine, then have the board serviced" if server.models[index].soldered else for_a_card


def _host_link_advice(server: Server, slow: SlowLink) -> str:
    index = slow.ends[0]
    model, facts = server.models[index], server.facts[index]
    lanes = min(model.pcie_lanes or 16, facts.pcie_max_width or 16)
    if not server.machine.cpu_affinity:
        return "with no CPU affinity a far NUMA node may be the cause; measure again where affinity can be set"
    if not slow.matrix.meaning.plain:
        return "this test does not show that the link is at fault; check NUMA binding, and other work on the host"
    if model.c2c:
        return "check NUMA binding and other work on the Grace CPU, then have the board serviced"
    if model.vgpu:
        return f"a vGPU shares its link with other tenants; {_repair(server, index, '')}"
    if facts.pcie_width and facts.pcie_width < lanes:
        reseat = "if its slot has more lanes, reseat the card" if slow.by_ceiling else "reseat the card"
        return f"the link runs at x{facts.pcie_width} of x{lanes}; {_repair(server, index, reseat)}"
    generation = facts.pcie_generation or facts.pcie_max_generation
    newest = min(model.pcie_generation, int(limits.NEWEST_HOST.value)) or facts.pcie_max_generation
    if generation and newest and generation < newest:
        if generation == facts.pcie_max_generation:
            repair = _repair(server, index, "check the slot and the BIOS")
            return f"the host offers Gen{generation} of Gen{newest}; {repair}"
        repair = _repair(server, index, "check the riser and the BIOS")
        return f"the link runs at Gen{generation} of Gen{newest}; {repair}"
    if facts.pcie_width and facts.pcie_generation:
        return (
            f"its own link is at full speed (Gen{facts.pcie_generation} x{facts.pcie_width}), so look upstream: "
            "a PCIe switch's uplink, NUMA binding, or other work on the host"
        )
    return slow.part.advice
