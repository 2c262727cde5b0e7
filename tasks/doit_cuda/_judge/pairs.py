"""A square matrix as pairs of GPUs, and how a slow pair or GPU is named."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import combinations

from .._measure.catalogue import Test
from .._measure.output import Matrix
from .._measure.record import Severity
from .case import Case, share
from .models import Model, pcie_ceiling

Pair = tuple[int, int]
#: Each pair's slower direction; 0 where it has no peer access.
Speeds = dict[Pair, float]

NVLINK_ADVICE = "NVLinks are probably down; check `nvidia-smi nvlink -s` and the fabric manager's log"
BRIDGE_ADVICE = "an NVLink bridge is probably loose or broken; reseat it, and check `nvidia-smi nvlink -s`"
PCIE_ADVICE = "check the PCIe path between them with `nvidia-smi topo -m` and `lspci -vv`"
ACCESS_ADVICE = "check `nvidia-smi topo -p2p r`, the kernel log for Xid errors, and the ACS and IOMMU settings"


def over_nvlink(model: Model, value: float, host: float = 0) -> bool:
    """Whether one direction's figure is more than PCIe could carry. `host` stands in for an unknown model."""
    if not model.name:
        return value > min(2 * host or 65, 125)
    return bool(model.fabric) and value > 1.05 * pcie_ceiling(model.pcie_generation or 5)


class PairMatrix:
    """One matrix, over the GPUs of one model."""

    def __init__(self, case: Case, matrix: Matrix, test: Test, group: list[int]) -> None:
        self.case, self.matrix, self.test, self.group = case, matrix, test, group
        self.model = case.models[group[0]]
        self.scale = test.directions(case.output.release)
        rows = matrix.rows
        self.speeds: Speeds = {
            (a, b): min(rows[a][b] or 0, rows[b][a] or 0) / self.scale for a, b in combinations(group, 2)
        }
        self.by_engine = test.engine == "ce"

    def best_of_each(self, speeds: Speeds) -> dict[int, float]:
        best: dict[int, float] = {}
        for pair, value in speeds.items():
            for index in pair:
                if value >= best.get(index, 0):
                    best[index] = value
        return best

    def is_regular(self) -> bool:
        """Whether every GPU has the same set of speeds, as a healthy topology gives and a fault does not."""
        profiles = [sorted(value for pair, value in self.speeds.items() if index in pair) for index in self.group]
        return all(min(ranked) >= 0.85 * max(ranked) for ranked in zip(*profiles, strict=True))

    def shown(self, value: float) -> str:
        return f"{value * self.scale:.1f}"

    def blame_gpu(self, severity: Severity, index: int, value: float, expected: float, advice: str) -> None:
        gpu, links = self.case.gpus[index], self.case.facts[index].nvlinks
        if not value:
            text = f"{gpu} has no peer access, while the others get {self.shown(expected)} GB/s ({self.matrix.key})"
            self.case.report(severity, "peer", [index], "lost peer access", f"{text}: {ACCESS_ADVICE}.")
            return
        if advice == NVLINK_ADVICE and links is not None and links < self.model.nvlinks:
            advice = f"{links} of its {self.model.nvlinks} NVLinks are up; reset the GPU, then have the board serviced"
        text = f"{gpu} gets {self.shown(value)} GB/s with its peers ({self.matrix.key})"
        text += f", {share(value, expected)} of the others' {self.shown(expected)}"
        self.case.report(severity, "peer", [index], "slow peer links", f"{text}: {advice}.")

    def blame_pair(self, severity: Severity, pair: Pair, expected: float, advice: str) -> None:
        value, names = self.speeds[pair], self.case.named(pair)
        if value:
            text = f"{names} get {self.shown(value)} GB/s with each other ({self.matrix.key})"
            text += f", {share(value, expected)} of the {self.shown(expected)} expected: {advice}."
        else:
            text = f"{names} have no peer access ({self.matrix.key}), where {self.shown(expected)} GB/s is expected"
            text += f": {ACCESS_ADVICE}."
        self.case.report(severity, "peer", pair, "slow pair" if value else "lost peer access", text)

    def without(self, speeds: Speeds, gpus: Iterable[int]) -> Speeds:
        gone = set(gpus)
        return {pair: value for pair, value in speeds.items() if gone.isdisjoint(pair)} if gone else speeds

    def blame_pairs(self, bad: dict[Pair, float], among: Speeds, advice: str) -> None:
        """Name the GPU that most of the bad pairs share, or else each pair."""
        pairs_of = Counter(index for pair in among for index in pair) if bad else Counter()
        while bad:
            index, count = Counter(index for pair in bad for index in pair).most_common(1)[0]
            if count < 2 or 2 * count < pairs_of[index]:
                break
            own = [pair for pair in bad if index in pair]
            worst = min(own, key=self.speeds.__getitem__)
            self.blame_gpu("fail", index, self.speeds[worst], bad[worst], advice)
            bad = self.without(bad, [index])
        for pair, expected in bad.items():
            self.blame_pair("fail", pair, expected, advice)


def no_access(case: Case, group: list[int]) -> None:
    model, names = case.models[group[0]], case.named(group)
    excuse = "MIG is on" if any(case.facts[index].mig or " MIG " in case.gpus[index].name for index in group) else ""
    excuse = "confidential mode is on" if case.confidential else excuse
    if excuse or not model.peers:
        case.state("note", "no peer access", f"No peer test ran: {excuse or 'GeForce cards have no peer access'}.")
    elif model.fabric == "switch" or (model.soldered and len(group) == 8):
        text = f"no pair of the {len(group)} {model.name} GPUs has peer access, though NVLink joins them"
        case.report("fail", "peer", group, "lost peer access", f"{text}: {NVLINK_ADVICE}.")
    else:
        text = f"{names} reach no peer, so those links were not measured; the platform may forbid it"
        case.report("warn", "peer", group, "no peer access", f"{text}: {ACCESS_ADVICE}.")
