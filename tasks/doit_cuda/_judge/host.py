"""Each GPU's link to the host, its own memory, and its latency: the tests that print one row."""

from __future__ import annotations

from statistics import median

from .._measure.catalogue import Test
from .._measure.output import Matrix
from .case import Case, lone_low, share
from .models import pcie_ceiling

# A healthy copy engine reaches 66 to 91% of its link, so a halved link stays below 46%.
HEALTHY = 0.55
# Healthy siblings behind another socket or switch stay above this; a halved link is near 0.5.
_SIBLING = 0.62
_BROKEN = 0.3


def _values(matrix: Matrix, group: list[int]) -> dict[int, float]:
    row = matrix.rows[0]
    return {index: value for index in group if (value := row[index]) is not None}


def _cause(case: Case, index: int) -> str:
    facts, model = case.facts[index], case.models[index]
    if model.c2c:
        return "the link to the Grace CPU or its memory is slow; check NUMA binding, then have the board serviced"
    if facts.pcie_width and facts.pcie_width < (lanes := facts.pcie_max_width or model.pcie_lanes):
        return f"the link runs at x{facts.pcie_width} of x{lanes}; reseat the card"
    if facts.pcie_generation and facts.pcie_generation < (
        newest := model.pcie_generation or facts.pcie_max_generation or 0
    ):
        return f"the link runs at Gen{facts.pcie_generation} of Gen{newest}; check the slot, the riser and the BIOS"
    if facts.pcie_width and facts.pcie_generation:
        return (
            f"its own link is whole (Gen{facts.pcie_generation} x{facts.pcie_width}), so look above it: "
            "a PCIe switch's uplink, NUMA binding, or other work on the host"
        )
    return (
        "the link probably has fewer lanes or an older PCIe generation, or was in use; "
        "look at LnkSta in `lspci -vv` under load, and reseat the card"
    )


def _gets(matrix: Matrix, value: float) -> str:
    way = "to" if matrix.meaning.to_host else "from"
    return f"gets {value:.1f} GB/s {way} the host ({matrix.key})"


def bandwidth(case: Case, matrix: Matrix, test: Test) -> None:
    if test.pageable:  # the CPU's copy into a staging buffer sets this figure, not the link
        return
    for group in case.groups:
        if values := _values(matrix, group):
            slow = _slow_siblings(case, matrix, test, values)
            if not case.confidential:
                _ceiling(case, matrix, test, {index: value for index, value in values.items() if index not in slow})


def _slow_siblings(case: Case, matrix: Matrix, test: Test, values: dict[int, float]) -> set[int]:
    ranked = sorted(values.values(), reverse=True)
    if ranked[-1] >= 0.8 * ranked[0]:
        return set()
    # The best rather than the median, as half of the GPUs may be slow; but one fast GPU is no standard.
    best = ranked[1] if len(ranked) >= 4 else ranked[0]
    ceiling = case.models[next(iter(values))].host
    if test.shared:
        # GPUs that share a switch or a socket are slow together, so only a lone one counts.
        low = lone_low(values, 0.45 if test.both_ways else 0.6)
        slow, best = ({low[0]}, low[1]) if low else (set(), best)
    elif test.plain:
        limit = _SIBLING * best
        if best >= HEALTHY * ceiling:
            limit = max(limit, min(HEALTHY * ceiling, 0.75 * best))
        slow = {index for index, value in values.items() if value < limit}
    else:
        slow = {index for index, value in values.items() if value < 0.56 * best}
    for index in slow:
        value = values[index]
        text = f"{case.gpus[index]} {_gets(matrix, value)}, {share(value, best)} of its siblings' {best:.1f}"
        case.report("fail", "host", [index], "slow host link", f"{text}: {_cause(case, index)}.")
    if test.plain and not slow and len(values) >= 3 and (low := lone_low(values, 0.78)):
        index, others = low
        text = (
            f"{case.gpus[index]} {_gets(matrix, values[index])}, "
            f"{share(values[index], others)} of its siblings' {others:.1f}"
        )
        case.report(
            "warn",
            "host",
            [index],
            "uneven host link",
            f"{text}: it may sit behind another socket or switch; check `nvidia-smi topo -m`.",
        )
    # Several slow GPUs may share a narrow uplink, but that is no reason for silence.
    far_below = [index for index, value in values.items() if value < (_SIBLING if test.plain else 0.2) * ranked[0]]
    if far_below and not (slow or case.has("host") or (test.plain and ceiling)):
        text = f"{case.named(far_below)} {_gets(matrix, values[far_below[0]])}, the best {ranked[0]:.1f}"
        case.report("warn", "host", far_below, "uneven host link", f"{text}: {_cause(case, far_below[0])}.")
    return slow


def _ceiling(case: Case, matrix: Matrix, test: Test, values: dict[int, float]) -> None:
    """GPUs that are no slower than their siblings may all be slow."""
    if not values or not (model := case.models[next(iter(values))]).host:
        return
    if not test.plain and case.has("host"):
        return
    least = HEALTHY if test.plain else 0.25 / len(case.gpus) if test.shared else 0.25 if test.both_ways else 0.47
    low = [index for index, value in values.items() if value < least * model.host]
    if not low:
        return
    value, facts = max(values[index] for index in low), case.facts[low[0]]
    link = "its link to the Grace CPU" if model.c2c else f"PCIe Gen{model.pcie_generation} x{model.pcie_lanes}"
    text = (
        f"{case.named(low)} {_gets(matrix, value)}, {value / model.host:.0%} of the {model.host:g} that {link} carries"
    )
    if case.output.small_buffer:
        case.report(
            "unknown", "host", low, "small buffer", f"{text}, but the buffer was small; run with the default size."
        )
        return
    # What the platform allows: a card in an older or narrower slot is not broken.
    platform = model.host
    if facts.pcie_max_generation and not model.c2c:
        platform = min(platform, pcie_ceiling(facts.pcie_max_generation, facts.pcie_max_width or 16))
    elif not model.soldered:
        platform = min(platform, pcie_ceiling(4))
    narrowed = model.soldered and (facts.pcie_width or 16) < (facts.pcie_max_width or 0)
    if test.plain and (value < _BROKEN * platform or narrowed):
        case.report("fail", "host", low, "slow host link", f"{text}: {_cause(case, low[0])}.")
    else:
        cause = _cause(case, low[0]) if facts.pcie_width or model.c2c else (
            "the cause may be the platform (an older PCIe generation, a narrower slot) or another process on the link; "
            "check `nvidia-smi -q` under load"
        )  # fmt: skip
        case.report("warn", "host", low, "host link below the card's ceiling", f"{text}: {cause}.")


def local(case: Case, matrix: Matrix) -> None:
    advice = "its memory may be throttled or faulty; check clocks, temperature and ECC errors with `nvidia-smi -q`"
    for group in case.groups:
        values = _values(matrix, [index for index in group if not case.facts[index].mig])
        best = max(values.values(), default=0)
        ceiling = 0 if case.output.small_buffer else case.models[group[0]].memory / 2
        for index, value in values.items():
            text = f"{case.gpus[index]} copies {value:.0f} GB/s within its memory ({matrix.key})"
            if value < 0.72 * best:
                case.report("fail", "memory", [index], "slow GPU memory", f"{text}, its siblings {best:.0f}: {advice}.")
            elif value < 0.55 * ceiling:
                text += f", {value / ceiling:.0%} of its ceiling of {ceiling:.0f}"
                case.report(
                    "fail" if value < _BROKEN * ceiling else "warn",
                    "memory",
                    [index],
                    "slow GPU memory",
                    f"{text}: {advice}.",
                )


def latency(case: Case, matrix: Matrix) -> None:
    for group in case.groups:
        values = _values(matrix, group)
        if len(values) < 2:
            continue
        usual = median(sorted(values.values())[: (len(values) + 1) // 2])
        for index, value in values.items():
            if value > 1.8 * usual > 0:
                text = (
                    f"{case.gpus[index]} takes {value:.0f} ns to reach "
                    f"the host ({matrix.key}), its siblings {usual:.0f}"
                )
                advice = "check NUMA binding, and the link's error counters with `nvidia-smi -q`"
                case.report(
                    "fail" if value > 2.8 * usual else "warn",
                    "host",
                    [index],
                    "high host latency",
                    f"{text}: {advice}.",
                )
