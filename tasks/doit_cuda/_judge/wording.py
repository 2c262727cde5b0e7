"""Faults as findings that an operator can read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from .._model.catalogue import Link
from .._model.record import Finding
from . import advice, limits
from .case import Case
from .limits import Part
from .slow_links import Basis, Fault

_MOST_PAIRS = 8


def findings(case: Case, faults: Sequence[Fault]) -> Iterator[Finding]:
    """A finding for each fault. Those that are alike below a ceiling share one, as do many slow pairs."""
    many_pairs = Counter(len(fault.ends) for fault in faults)[2] > _MOST_PAIRS
    alike: dict[Hashable, list[Fault]] = {}
    for fault in faults:
        is_shared = fault.basis is Basis.CEILING or (many_pairs and len(fault.ends) == 2)
        key = (fault.severity, fault.basis, _kind(fault), advice.for_fault(case, fault), is_shared or fault.ends)
        alike.setdefault(key, []).append(fault)
    for group in alike.values():
        yield _finding(case, group)


def _kind(fault: Fault) -> str:
    part, is_latency = fault.links.part, fault.links.matrix.meaning.latency
    if part is Part.MEMORY:
        return "slow GPU memory"
    if part is Part.COMPUTE:
        return "slow compute"
    if is_latency:
        return "high host latency" if part is Part.HOST_LINK else "high peer latency"
    if part is Part.HOST_LINK:
        if fault.severity == "fail":
            return "slow host link"
        return "uneven host link" if fault.basis is Basis.LIKE else "host link below the card's ceiling"
    if part is Part.PCIE_PATH and fault.basis is Basis.CEILING:
        return "slow PCIe peers"
    if len(fault.ends) > 2:
        return "no bridge"
    return "slow pair" if len(fault.ends) == 2 and fault.basis is Basis.LIKE else "slow peer links"


def _where(fault: Fault) -> str:
    test, links = fault.links.matrix.meaning, fault.links
    if links.part is Part.MEMORY:
        return "within its memory"
    if links.part is Part.COMPUTE:
        return "in its tensor cores"
    if links.part is Part.HOST_LINK:
        return "to the host" if test.to_host or test.latency else "from the host"
    if links.rule is limits.MESH:
        return "over all its NVLinks together"
    if test.link is not Link.PEER:
        return "with all its peers at once"
    return "with each other" if len(fault.ends) == 2 else "with a peer"


def _share(ratio: float) -> str:
    return {10: "half", 5: "a quarter"}.get(round(ratio * 20), f"{ratio:.0%}")


def _figures(case: Case, fault: Fault) -> str:
    """Such as '27.5 GB/s from the host (TEST), half of its siblings' 55.0'."""
    matrix = fault.links.matrix
    like = "its siblings'" if fault.links.part in (Part.HOST_LINK, Part.MEMORY, Part.COMPUTE) else "the best"
    if matrix.meaning.latency:
        return f"{1 / fault.speed:.0f} ns {_where(fault)} ({matrix.key}), against {like} {1 / fault.reference:.0f}"
    scale = matrix.meaning.directions(case.output.release)
    text = f"{fault.speed * scale:.1f} {matrix.unit} {_where(fault)} ({matrix.key})"
    ratio, reference = fault.speed / fault.reference, fault.reference * scale
    if fault.basis is Basis.LIKE:
        return f"{text}, {_share(ratio)} of {like} {reference:.1f}"
    return f"{text}, {ratio:.0%} of the ceiling of {reference:.4g}"


def _finding(case: Case, alike: Sequence[Fault]) -> Finding:
    worst = min(alike, key=lambda fault: fault.speed / fault.reference)
    gpus = sorted({gpu for fault in alike for gpu in fault.ends})
    if len(alike) == 1:
        text = f"{case.named(gpus)} {'gets' if len(gpus) == 1 else 'get'} {_figures(case, worst)}"
    else:
        text = f"{case.named(gpus)} are slow; {case.named(worst.ends)} at {_figures(case, worst)}"
    if worst.basis is Basis.CEILING and case.output.small_buffer:
        return Finding("unknown", gpus, f"{text}, but the buffer was small; run with the default size.", "small buffer")
    text += f": {advice.for_fault(case, worst)}."
    return Finding(worst.severity, gpus, text, _kind(worst), worst.links.matrix.key)
