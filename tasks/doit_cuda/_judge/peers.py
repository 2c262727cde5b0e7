"""The links between GPUs. A fault follows one GPU or one pair; topology makes a regular pattern."""

from __future__ import annotations

from itertools import combinations
from statistics import median

from .._measure.catalogue import Test
from .._measure.output import Matrix
from .._measure.record import Severity
from . import nvlink, pcie
from .case import Case, lone_low
from .pairs import (
    NVLINK_ADVICE,
    PCIE_ADVICE,
    PairMatrix,
    over_nvlink,
)


def _sampled(case: Case, pairs: PairMatrix) -> bool:
    """Since v0.10 N/A also marks the pairs that were not chosen. Only what was measured is then judged."""
    rows, group = pairs.matrix.rows, pairs.group
    cells = [rows[a][b] for a in group for b in group if a != b]
    holes = cells.count(None)
    one_way = any((rows[a][b] is None) != (rows[b][a] is None) for a, b in pairs.speeds)
    if case.output.benchmark != "nvbandwidth" or case.output.release < (0, 10) or holes == len(cells):
        return False
    one_pair = len(cells) - holes == 2 and len(group) > 3
    like_a_fault = holes <= 2 * (len(group) - 1) and (len(group) > 3 or holes == 2)
    if not (one_way or one_pair) and (like_a_fault or pairs.model.fabric != "switch"):
        return False
    pairs.speeds = {
        (a, b): min(values) / pairs.scale
        for a, b in pairs.speeds
        if (values := list(filter(None, (rows[a][b], rows[b][a]))))
    }
    text = f"{holes} of {len(cells)} cells of {pairs.matrix.key} were not measured: the pairs were chosen or sampled"
    case.report("unknown", "coverage", [], "pairs not measured", f"{text}. Run the test on all pairs.")
    return True


def bandwidth(case: Case, matrix: Matrix, test: Test, host: float) -> None:
    for group in case.peer_groups:
        if len(group) < 2:
            continue
        pairs = PairMatrix(case, matrix, test, group)
        model = pairs.model
        if _sampled(case, pairs) and model.fabric != "switch":
            continue
        speeds = pairs.speeds
        linked = {pair: value for pair, value in speeds.items() if over_nvlink(model, value, host)}
        dense = 2 * len(linked) >= len(speeds) and len(linked) > len(group) // 2
        if model.fabric == "mesh" and max(speeds.values()) < 0.7 * model.nvlink:
            nvlink.mesh(pairs)
        elif not model.name and len(group) == 8 and max(speeds.values()) and pairs.is_regular():
            continue  # it may be a mesh, whose pairs differ by design
        elif model.soldered or (dense and (not model.name or len(group) <= 4)):
            nvlink.switched(pairs)
        else:
            pcie.cut_off(pairs)
            if linked:
                nvlink.bridges(pairs, linked)
            pcie.tree(pairs, {pair: value for pair, value in speeds.items() if pair not in linked})


def _no_value(case: Case, matrix: Matrix) -> None:
    text = (
        f"{matrix.key} lacks values for GPUs that NVLink joins; "
        f"run a pair test such as device_to_device_memcpy_read_ce."
    )
    case.report("unknown", "coverage", [], "not measured", text)


def latency(case: Case, matrix: Matrix) -> None:
    """Only where every pair should be alike, and no bandwidth test has named the fault already."""
    for group in case.peer_groups:
        if len(group) < 3 or case.has("peer") or case.models[group[0]].fabric == "mesh":
            continue
        rows = matrix.rows
        times = {(a, b): max(rows[a][b] or 0, rows[b][a] or 0) for a, b in combinations(group, 2)}
        if case.models[group[0]].fabric == "switch" and not all(times.values()):
            _no_value(case, matrix)
            continue
        usual = median(sorted(times.values())[len(times) // 2 :] if len(group) > 4 else times.values())
        usual = min(usual, median(times.values()))
        slow = [pair for pair, time in times.items() if time > 1.8 * usual > 0]
        common = set(group).intersection(*slow)
        if slow and common:
            worst = max(times[pair] for pair in slow)
            text = f"{case.named(sorted(common))}: {worst:.0f} ns to a peer ({matrix.key}), other pairs {usual:.0f}"
            alike = case.models[group[0]].fabric == "switch"
            advice = NVLINK_ADVICE if alike else PCIE_ADVICE
            case.report(
                "fail" if alike and worst > 2.8 * usual else "warn",
                "peer",
                common,
                "high peer latency",
                f"{text}: {advice}.",
            )


def fan(case: Case, matrix: Matrix) -> None:
    """One figure for each GPU with all its peers at once. The pair tests are sharper, so they go first."""
    row = matrix.rows[0] if len(matrix.rows) == 1 else [row[0] for row in matrix.rows]
    for group in case.peer_groups:
        model = case.models[group[0]]
        if case.has("peer", "host") or len(row) != len(case.gpus):
            return
        values = {index: row[index] or 0 for index in group}
        best, switched = max(values.values()), model.fabric == "switch"
        lone = lone_low(values, 0.7)
        if len(group) < 2 or (model.fabric == "mesh" and len(group) != 8):
            continue
        if switched and not best:
            _no_value(case, matrix)
        elif slow := [lone[0]] if lone else [index for index in group if switched and values[index] < 0.5 * best]:
            severity: Severity = "fail" if model.soldered and "bisect" not in matrix.key else "warn"
            advice = NVLINK_ADVICE if model.soldered else PCIE_ADVICE
            for index in slow:
                text = f"{case.gpus[index]} gets {values[index]:.1f} GB/s with all its peers ({matrix.key})"
                case.report(severity, "peer", [index], "slow peer links", f"{text}, the best {best:.1f}: {advice}.")
        elif switched and best < 0.25 * model.nvlink:
            text = f"no GPU gets more than {best:.1f} GB/s with all its peers ({matrix.key}), of {model.nvlink:g}"
            case.report("warn", "peer", group, "slow peer links", f"{text}: {NVLINK_ADVICE}.")
