"""What healthy peers look like over PCIe, where switches and sockets make a tree."""

from __future__ import annotations

from .case import lone_low
from .models import pcie_ceiling
from .pairs import (
    PCIE_ADVICE,
    Pair,
    PairMatrix,
    Speeds,
    no_access,
)


def cut_off(pairs: PairMatrix) -> None:
    """GPUs with no peer access at all, where others have it."""
    best = pairs.best_of_each(pairs.speeds)
    lost = [index for index, value in best.items() if not value]
    if pairs.model.peers and len(lost) == 1:
        # Of three, the odd one may simply be alone on the other socket.
        pairs.blame_gpu("fail" if len(best) > 3 else "warn", lost[0], 0, max(best.values()), "")
    elif pairs.model.peers and len(lost) == 2 and len(best) > 2:
        pairs.blame_pair("fail", (lost[0], lost[1]), max(best.values()), "")
    elif lost and (pairs.model.peers or len(lost) == len(best)):
        no_access(pairs.case, lost)


def tree(pairs: PairMatrix, pcie: Speeds) -> None:
    """Over PCIe, a pair is as fast as the slower leg of any way round through a third GPU."""
    suspects = pairs.case.suspects("host") | pairs.case.suspects("peer")
    pcie = pairs.without(pcie, suspects)
    if not pcie or not (fastest := max(pcie.values())):
        return
    if min(pcie.values()) < 0.6 * fastest:
        best = pairs.best_of_each(pcie)
        # A suspect's neighbour may have only far peers left.
        if not suspects and (low := lone_low(best, 0.58)) and best[low[0]] and len(best) >= 3:
            # It may just be alone on its socket; a bad link of its own shows in the host tests.
            pairs.blame_gpu("warn", low[0], best[low[0]], low[1], PCIE_ADVICE)
        bad = _detours(pairs, pcie, pairs.speeds)
        if not set(pairs.group).intersection(*bad):  # no one culprit: the bridges may span PCIe switches
            bad = _detours(pairs, pcie, pcie)
        pairs.blame_pairs(bad, pcie, PCIE_ADVICE)
    ceiling = pcie_ceiling(pairs.model.pcie_generation, pairs.model.pcie_lanes)
    slowest = min(filter(None, pcie.values()))
    if (
        pairs.by_engine
        and (fastest < 0.125 * ceiling or slowest < 0.05 * ceiling)
        and not pairs.case.has("host", "peer")
    ):
        text = f"pairs get as little as {slowest:.1f} GB/s over PCIe ({pairs.matrix.key}), of a ceiling of {ceiling:g}"
        advice = "ACS or the IOMMU may route them through the CPU"
        pairs.case.report("warn", "peer", pairs.group, "slow PCIe peers", f"{text}: {advice}.")


def _detours(pairs: PairMatrix, pcie: Speeds, legs: Speeds) -> dict[Pair, float]:
    """The pairs that a way over two `legs` beats, each with that way's speed."""
    both = legs | {(b, a): value for (a, b), value in legs.items()}
    fastest = max(pcie.values())
    found = {}
    for (a, b), value in pcie.items():
        if value < 0.6 * fastest:
            ways = (min(both.get((a, via), 0), both.get((via, b), 0)) for via in pairs.group)
            if value < 0.58 * (expected := max(ways)):
                found[a, b] = expected
    return found
