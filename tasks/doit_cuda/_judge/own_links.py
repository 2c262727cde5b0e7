"""Sorts into classes the links that each GPU has to itself, to the host and to its own memory; and its tensor cores."""

from collections.abc import Iterator, Sequence

from .._model.catalogue import Link
from .._model.output import Matrix
from . import ceilings, limits
from .gpu_models import pcie_ceiling
from .server import Group, Server
from .slow_links import Ends, LinkClass, Part


def classes(server: Server, matrices: Sequence[Matrix]) -> Iterator[LinkClass]:
    # In a pageable copy, the CPU's copy into a staging buffer sets the figure, not the link.
    to_host = [matrix for matrix in matrices if matrix.meaning.link is Link.HOST and not matrix.meaning.pageable]
    one_way = [matrix for matrix in to_host if matrix.meaning.plain]
    for group in server.boards:
        ceiling = 0 if server.confidential else _ceiling(server, group) or limits.SLOWEST_LINK.value
        yield from _one_way(server, group, one_way, ceiling)
        for matrix in to_host:
            if not matrix.meaning.plain:
                yield _supporting_class(server, group, matrix, ceiling)._replace(has_sharper_test=bool(one_way))
    for matrix in matrices:
        for group in server.groups:
            if matrix.meaning.link is Link.LOCAL:
                yield _memory(server, group, matrix)
            elif matrix.meaning.link is Link.COMPUTE:
                yield LinkClass(limits.COMPUTE, Part.COMPUTE, matrix, _speeds(matrix, group.whole_cards))


def _memory(server: Server, group: Group, matrix: Matrix) -> LinkClass:
    test = matrix.meaning
    rule = limits.MEMORY if test.engine in ("", "ce") else limits.MEMORY_KERNEL
    ceiling = min((ceilings.memory(server, index, test) for index in group.whole_cards), default=0)
    return LinkClass(rule, Part.MEMORY, matrix, _speeds(matrix, group.whole_cards), ceiling)


def _speeds(matrix: Matrix, gpus: Sequence[int]) -> dict[Ends, float]:
    row = matrix.rows[0]
    if matrix.meaning.latency:
        return {(index,): 1 / time for index in gpus if (time := row[index])}
    return {(index,): value for index in gpus if (value := row[index]) is not None}


def _supporting_class(server: Server, group: Group, matrix: Matrix, ceiling: float) -> LinkClass:
    test = matrix.meaning
    speeds = _speeds(matrix, group.gpus if test.engine == "ce" else group.whole_cards)
    if test.latency:
        return LinkClass(limits.LATENCY, Part.HOST_LINK, matrix, speeds)
    if not test.shared:
        return LinkClass(limits.HOST_SUPPORTING, Part.HOST_LINK, matrix, speeds, ceiling)
    rule = limits.HOST_TOGETHER_BOTH_WAYS if test.both_ways else limits.HOST_TOGETHER
    return LinkClass(rule, Part.HOST_LINK, matrix, speeds, ceiling / len(server.gpus))


def _ceiling(server: Server, group: Group) -> float:
    """What these GPUs could get from a host that suits them; 0 if that is not known."""
    model, facts = group.model, [server.facts[index] for index in group.gpus]
    if model.c2c:
        return model.c2c
    generation = model.pcie_generation or min(each.pcie_max_generation or 0 for each in facts)
    lanes = model.pcie_lanes or min(each.pcie_max_width or 0 for each in facts)
    return pcie_ceiling(min(generation, int(limits.NEWEST_HOST.value)), lanes)


def _offered(server: Server, index: int, ceiling: float) -> float:
    """A card in an older slot is not broken."""
    model, facts = server.models[index], server.facts[index]
    if model.c2c or (model.soldered and not facts.pcie_max_generation):
        return ceiling
    lanes = min(model.pcie_lanes or 16, facts.pcie_max_width or 16)
    return min(ceiling, pcie_ceiling(facts.pcie_max_generation or int(limits.USUAL_SLOT.value), lanes))


def _one_way(server: Server, group: Group, matrices: Sequence[Matrix], ceiling: float) -> Iterator[LinkClass]:
    offered = min(_offered(server, index, ceiling) for index in group.gpus)
    narrowed = [index for index in group.gpus if server.has_narrowed_link(index)]
    is_vgpu = group.model.vgpu
    ceiling_convicts = bool(_ceiling(server, group)) and not is_vgpu
    # Other tenants of a vGPU's card may load one direction. A bad link slows both, so the evener one is judged.
    convicting = sorted(matrices, key=lambda matrix: _evenness(matrix, group))[-1:] if is_vgpu else matrices
    for matrix in matrices:
        convicts = server.machine.cpu_affinity and not matrix.guessed and matrix in convicting
        speeds = _speeds(matrix, group.gpus)
        yield LinkClass(limits.HOST, Part.HOST_LINK, matrix, speeds, ceiling, offered, convicts, ceiling_convicts)
        yield LinkClass(
            limits.HOST_NARROWED, Part.HOST_LINK, matrix, _speeds(matrix, narrowed), ceiling, convicts=convicts
        )


def _evenness(matrix: Matrix, group: Group) -> tuple[float, str]:
    speeds = _speeds(matrix, group.gpus).values()
    return min(speeds, default=0) / (max(speeds, default=0) or 1), matrix.key
