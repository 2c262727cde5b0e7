"""Sorts into classes the links that each GPU has to itself, to the host and to its own memory; and its tensor cores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._model.catalogue import Link, Test
from .._model.output import Matrix
from .._model.record import Severity
from . import ceilings, limits
from .case import Case
from .gpu_models import pcie_ceiling
from .limits import Part
from .slow_links import Ends, LinkClass


def classes(case: Case, matrices: Sequence[Matrix]) -> Iterator[LinkClass]:
    # In a pageable copy, the CPU's copy into a staging buffer sets the figure, not the link.
    to_host = [matrix for matrix in matrices if matrix.meaning.link is Link.HOST and not matrix.meaning.pageable]
    one_way = [matrix for matrix in to_host if matrix.meaning.plain]
    for group in case.boards:
        ceiling = _ceiling(case, group)
        yield from _one_way(case, group, one_way, ceiling)
        for matrix in to_host:
            if not (test := matrix.meaning).plain:
                speeds = _speeds(matrix, group if test.engine == "ce" else _whole(case, group))
                share = 0 if one_way or test.latency else ceiling / (len(case.gpus) if test.shared else 1)
                yield LinkClass(_supporting(test), Part.HOST_LINK, matrix, speeds, share)
    for matrix in matrices:
        if matrix.meaning.link is Link.LOCAL:
            yield from _memory(case, matrix)
        elif matrix.meaning.link is Link.COMPUTE:
            for group in case.groups:
                yield LinkClass(limits.COMPUTE, Part.COMPUTE, matrix, _speeds(matrix, _whole(case, group)))


def _whole(case: Case, group: Sequence[int]) -> list[int]:
    return [index for index in group if index not in case.slices]


def _memory(case: Case, matrix: Matrix) -> Iterator[LinkClass]:
    test = matrix.meaning
    rule = limits.MEMORY if test.engine in ("", "ce") else limits.MEMORY_KERNEL
    for group in case.groups:
        if whole := _whole(case, group):
            peak = 0 if case.output.small_buffer else min(ceilings.memory(case, index, test) for index in whole)
            yield LinkClass(rule, Part.MEMORY, matrix, _speeds(matrix, whole), peak)


def _speeds(matrix: Matrix, group: Sequence[int]) -> dict[Ends, float]:
    row = matrix.rows[0]
    if matrix.meaning.latency:
        return {(index,): 1 / time for index in group if (time := row[index])}
    return {(index,): value for index in group if (value := row[index]) is not None}


def _supporting(test: Test) -> limits.Rule:
    if test.latency:
        return limits.LATENCY
    if not test.shared:
        return limits.HOST_SUPPORTING
    return limits.HOST_TOGETHER_BOTH_WAYS if test.both_ways else limits.HOST_TOGETHER


def _ceiling(case: Case, group: Sequence[int]) -> float:
    """What these GPUs could get from a host that suits them."""
    model, facts = case.models[group[0]], [case.facts[index] for index in group]
    if case.confidential:
        return 0
    if model.c2c:
        return model.c2c
    generation = model.pcie_generation or min(each.pcie_max_generation or 0 for each in facts)
    lanes = model.pcie_lanes or min(each.pcie_max_width or 0 for each in facts)
    return pcie_ceiling(min(generation, int(limits.NEWEST_HOST.value)), lanes)


def _offered(case: Case, index: int, ceiling: float) -> float:
    """A card in an older slot is not broken."""
    model, facts = case.models[index], case.facts[index]
    if model.c2c or (model.soldered and not facts.pcie_max_generation):
        return ceiling
    lanes = min(model.pcie_lanes or 16, facts.pcie_max_width or 16)
    return min(ceiling, pcie_ceiling(facts.pcie_max_generation or int(limits.USUAL_SLOT.value), lanes))


def _is_narrowed(case: Case, index: int) -> bool:
    model, facts = case.models[index], case.facts[index]
    return model.soldered and not model.c2c and (facts.pcie_width or 16) < (facts.pcie_max_width or 0)


def _one_way(case: Case, group: Sequence[int], matrices: Sequence[Matrix], ceiling: float) -> Iterator[LinkClass]:
    offered = min(_offered(case, index, ceiling) for index in group)
    narrowed = [index for index in group if _is_narrowed(case, index)]
    is_vgpu = case.models[group[0]].vgpu
    # Other tenants of a vGPU's card may load one direction. A bad link slows both, so the evener one is judged.
    convicting = sorted(matrices, key=lambda matrix: _evenness(matrix, group))[-1:] if is_vgpu else matrices
    for matrix in matrices:
        is_proof = case.machine.cpu_affinity and not matrix.guessed and any(matrix is each for each in convicting)
        most: Severity = "fail" if is_proof else "warn"
        speeds = _speeds(matrix, group)
        yield LinkClass(
            limits.HOST, Part.HOST_LINK, matrix, speeds, ceiling, offered, most, "warn" if is_vgpu else most
        )
        if narrowed:
            yield LinkClass(limits.HOST_NARROWED, Part.HOST_LINK, matrix, _speeds(matrix, narrowed), ceiling, most=most)


def _evenness(matrix: Matrix, group: Sequence[int]) -> tuple[float, str]:
    speeds = _speeds(matrix, group).values()
    return min(speeds, default=0) / (max(speeds, default=0) or 1), matrix.key
