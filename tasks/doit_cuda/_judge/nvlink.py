"""What healthy NVLink looks like: through a switch, as a mesh, or over bridges."""

from __future__ import annotations

from collections import Counter
from statistics import median

from .case import Case, lone_low
from .pairs import (
    BRIDGE_ADVICE,
    NVLINK_ADVICE,
    PairMatrix,
    Speeds,
    no_access,
)


def switched(pairs: PairMatrix) -> None:
    """Every pair should be alike."""
    speeds = pairs.without(pairs.speeds, pairs.case.suspects("peer"))
    if not speeds:
        return
    if min(speeds.values()) < 0.95 * max(speeds.values()):
        best = pairs.best_of_each(speeds)
        ranked = sorted(best.values(), reverse=True)
        # Not the very best: one lucky pair lifts two GPUs.
        usual = ranked[2] if len(ranked) > 4 and ranked[2] > 0.85 * ranked[0] else ranked[0]
        for index, value in best.items():
            if value < (0.85 if pairs.by_engine else 0.75) * usual:
                pairs.blame_gpu("fail", index, value, usual, NVLINK_ADVICE)
        speeds = pairs.without(speeds, pairs.case.suspects("peer"))
        _one_link_down(pairs, speeds)
        usual = median(sorted(speeds.values())[len(speeds) // 2 :] or [0])
        pairs.blame_pairs(
            {pair: usual for pair, value in speeds.items() if value < 0.77 * usual}, speeds, NVLINK_ADVICE
        )
    _below_ceiling(pairs, max(speeds.values(), default=0))


def _one_link_down(pairs: PairMatrix, speeds: Speeds) -> None:
    """One link of 18 costs 6%, which shows only where all the other pairs agree closely."""
    best = pairs.best_of_each(speeds)
    if pairs.by_engine and len(best) >= 4 and (low := lone_low(best, 0.96)):
        others = pairs.without(speeds, [low[0]]).values()
        if min(others) > 0.98 * max(others) and best[low[0]] < 0.96 * min(others):
            pairs.blame_gpu("warn", low[0], best[low[0]], low[1], NVLINK_ADVICE)


def _below_ceiling(pairs: PairMatrix, best: float) -> None:
    full = pairs.model.nvlink
    least = 0.68 if pairs.by_engine else 0.55
    # A board of four has no switch: each pair gets a third of the links.
    direct = len(pairs.group) <= 4 and least * full / 3 <= best <= 1.02 * full / 3
    if not full or best >= least * full or direct or pairs.case.has("peer"):
        return
    names = pairs.case.named(pairs.group)
    if pairs.case.output.small_buffer or pairs.case.confidential:
        pairs.case.report(
            "unknown",
            "peer",
            pairs.group,
            "small buffer",
            f"{names}: {pairs.matrix.key} is low, but a small buffer or confidential mode explains that.",
        )
    elif best:
        text = f"{names} get at most {pairs.shown(best)} GB/s with a peer ({pairs.matrix.key})"
        text += f", {best / full:.0%} of the {pairs.shown(full)} that NVLink carries: {NVLINK_ADVICE}."
        pairs.case.report("fail", "peer", pairs.group, "slow peer links", text)
    else:
        no_access(pairs.case, pairs.group)


def mesh(pairs: PairMatrix) -> None:
    """Pairs have none, one or two links by design, but on a whole board every GPU uses all of its own."""
    rate = 0.95 * pairs.model.link_rate
    if not pairs.by_engine:
        return
    if len(pairs.group) != 8:  # some GPUs of a board, which may just not be neighbours
        apart = [index for index, best in pairs.best_of_each(pairs.speeds).items() if best < 0.7 * rate]
        slow = [pair for pair, value in pairs.speeds.items() if 0 < value < 0.2 * pairs.model.host]
        if gpus := apart or sorted({index for pair in slow for index in pair}):
            text = f"{pairs.case.named(gpus)}: {pairs.matrix.key} shows no NVLink to a peer"
            advice = "if `nvidia-smi topo -m` shows one, check `nvidia-smi nvlink -s`"
            pairs.case.report("warn", "peer", gpus, "slow peer links", f"{text}; {advice}.")
        return
    used = Counter(dict.fromkeys(pairs.group, 0))
    for pair, value in pairs.speeds.items():
        used.update(dict.fromkeys(pair, round(value / rate) if value > 0.7 * rate else 0))
    short = {index: missing for index in pairs.group if (missing := pairs.model.nvlinks - used[index]) > 0}
    culprits = [index for index, missing in short.items() if missing == max(short.values())]
    if culprits:
        text = (
            f"{pairs.case.named(culprits)}: "
            f"{pairs.matrix.key} shows {used[culprits[0]]} of {pairs.model.nvlinks} NVLinks"
        )
        pairs.case.report("fail", "peer", culprits, "slow peer links", f"{text}: {NVLINK_ADVICE}.")


def bridges(pairs: PairMatrix, linked: Speeds) -> None:
    best = max(linked.values())
    partners = Counter(index for pair in linked for index in pair)
    # A bridge over four cards gives each pair a third of the links.
    for wide, full in ((False, pairs.model.nvlink), (True, pairs.model.nvlink / 3)):
        alike = {pair: value for pair, value in linked.items() if (partners[pair[0]] > 1) == wide}
        usual = max(alike.values(), default=0)
        pairs.blame_pairs({pair: usual for pair in alike if alike[pair] < 0.77 * usual}, alike, BRIDGE_ADVICE)
        if pairs.by_engine and usual < 0.7 * full and not (pairs.case.output.small_buffer or pairs.case.has("peer")):
            advice = "fewer bridges are fitted than the cards take, or one is loose; check `nvidia-smi nvlink -s`"
            for pair in alike:
                pairs.blame_pair("warn", pair, full, advice)
    alone = [index for index in pairs.group if pairs.model.peers and all(index not in pair for pair in linked)]
    if len(alone) == 2 and alone[1] - alone[0] == 1 and not pairs.case.suspects("peer") & set(alone):
        pairs.blame_pair("fail", (alone[0], alone[1]), best, BRIDGE_ADVICE)
    elif alone and len(pairs.group) % 2 == 0 and not pairs.case.has("peer"):
        text = f"{pairs.case.named(alone)} reach no peer over NVLink, while other pairs get {pairs.shown(best)} GB/s"
        pairs.case.report("warn", "peer", alone, "no bridge", f"{text}: if they have bridges, reseat them.")


def link_counts(case: Case) -> None:
    """NVML's count finds a lost link that costs too little to show in a measurement."""
    for group in case.groups:
        counts = {index: links for index in group if (links := case.facts[index].nvlinks) is not None}
        if case.models[group[0]].fabric == "switch" and counts:
            most = max(counts.values())
            for index, links in counts.items():
                if links < most:
                    text = f"{case.gpus[index]} has {links} NVLinks up, its siblings {most}"
                    case.report(
                        "fail",
                        "peer",
                        [index],
                        "slow peer links",
                        f"{text}: reset the GPU, then have the board serviced.",
                    )
