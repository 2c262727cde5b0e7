"""Sorts the links between GPUs into classes. A fault follows one GPU or one pair; topology makes a regular pattern."""

from collections.abc import Iterator, Sequence

from .._model.catalogue import Link, Test
from .._model.output import Matrix
from . import limits
from .limits import LinkRule
from .pairs import Pairs, best_of_each, islands, within
from .server import Server
from .slow_links import Ends, LinkClass, Part, Speeds


def classes(server: Server, squares: Sequence[Pairs], matrices: Sequence[Matrix]) -> Iterator[LinkClass]:
    has_one_way = any(pairs.test.plain for pairs in squares)
    for pairs in squares:
        is_supporting = has_one_way and not pairs.test.plain
        for links in _of_pairs(pairs):
            # The default tests measure peers only both ways, so that figure convicts where it is the only one.
            if is_supporting or pairs.test.engine != "ce":
                links = links._replace(convicts=False, has_sharper_test=is_supporting)
            yield links._replace(ceiling=0) if server.confidential else links
    for matrix in matrices:
        if matrix.meaning.link in (Link.FAN, Link.COLLECTIVE):
            yield from _fans(server, matrix, has_sharper_test=bool(squares))


def _of_pairs(pairs: Pairs) -> Iterator[LinkClass]:
    if not pairs.speeds or (pairs.sampled and pairs.fabric is not Part.SWITCH):
        return
    if pairs.test.latency:
        if pairs.fabric is Part.SWITCH:  # only there should every pair be alike
            yield LinkClass(limits.LATENCY, Part.SWITCH, pairs.matrix, pairs.speeds)
    elif pairs.fabric is Part.SWITCH:
        yield from _switch(pairs)
    elif pairs.fabric is Part.MESH:
        yield from _mesh(pairs)
    elif pairs.fabric is Part.BRIDGE and (linked := pairs.over_nvlink()):
        yield from _bridges(pairs, linked)
    else:
        yield from _pcie(pairs, pairs.speeds)


def _nvlink_rule(test: Test) -> LinkRule:
    if test.engine != "ce":
        return limits.NVLINK_KERNEL
    return limits.NVLINK_BOTH_WAYS if test.both_ways else limits.NVLINK


def _switch(pairs: Pairs) -> Iterator[LinkClass]:
    """Every pair should be alike."""
    ceiling = pairs.model.nvlink / 3 if pairs.is_direct else pairs.model.nvlink
    yield LinkClass(_nvlink_rule(pairs.test), Part.SWITCH, pairs.matrix, pairs.speeds, ceiling)
    if pairs.test.plain and not pairs.sampled:
        yield LinkClass(limits.NVLINK_GPU, Part.SWITCH, pairs.matrix, best_of_each(pairs.speeds))


def _mesh(pairs: Pairs) -> Iterator[LinkClass]:
    """Pairs have none, one or two links by design. But the links of each GPU add up to a known number."""
    model, count, present = pairs.model, len(pairs.group.gpus), pairs.group.present
    if pairs.test.engine != "ce":
        return
    totals: dict[Ends, float] = {(gpu,): 0 for gpu in pairs.group.gpus}
    if count == 8:
        links = model.nvlinks
    elif count == 4 and (present == 4 if present else len(pairs.holes) <= 1):
        # Four that all reach each other: half of a board, less the one or two links to the other half.
        links = model.nvlinks * 3 // 4
    else:
        yield LinkClass(limits.MESH_PART, Part.MESH, pairs.matrix, totals | best_of_each(pairs.speeds), model.link_rate)
        return
    for pair, speed in pairs.speeds.items():
        if speed > limits.MESH_LINK.value * model.link_rate:
            for gpu in pair:
                totals[gpu,] += speed
    yield LinkClass(limits.MESH, Part.MESH, pairs.matrix, totals, links * model.link_rate)


def _bridges(pairs: Pairs, linked: Speeds) -> Iterator[LinkClass]:
    """Bridges join two cards, or four with a third of the links for each pair. Other pairs use PCIe."""
    island = islands(linked)
    of_two: dict[Ends, float] = {}
    of_four: dict[Ends, float] = {}
    over_pcie: dict[Ends, float] = {}
    for pair, speed in pairs.speeds.items():
        if not within(island, pair):
            over_pcie[pair] = speed
        elif len(island[pair[0]]) == 2:
            of_two[pair] = speed
        else:
            of_four[pair] = speed
    # Where some cards are bridged, all should be, but for an odd one or the partner of one that is cut off.
    best = best_of_each(pairs.speeds)
    unbridged = sorted(gpu for (gpu,) in best if gpu not in island)
    count = len(pairs.group.gpus)
    excused = count - len(best) + count % 2
    # If the driver has more such GPUs, a GPU's neighbour may be among those that the run did not see.
    if pairs.model.peers and pairs.group.present <= count and len(unbridged) > excused:
        bridged = of_four or of_two
        bridged[tuple(unbridged)] = max(best[gpu,] for gpu in unbridged)
    rule = _nvlink_rule(pairs.test)
    for speeds, ceiling in ((of_two, pairs.model.nvlink), (of_four, pairs.model.nvlink / 3)):
        # Fewer bridges may be fitted than the cards take.
        yield LinkClass(rule, Part.BRIDGE, pairs.matrix, speeds, ceiling, ceiling_convicts=False)
    yield from _pcie(pairs, over_pcie)


def _pcie(pairs: Pairs, speeds: Speeds) -> Iterator[LinkClass]:
    """Switches and sockets make a tree: two GPUs that are both near a third are near each other."""
    if not speeds:
        return
    rule = limits.PCIE if pairs.test.plain else limits.PCIE_SUPPORTING
    rule_for_all = limits.PCIE_ANY if pairs.test.plain else limits.PCIE_ANY_SUPPORTING
    yield LinkClass(rule_for_all, Part.PCIE_PATH, pairs.matrix, speeds, pairs.model.pcie or limits.SLOWEST_LINK.value)
    yield LinkClass(rule, Part.PCIE_PATH, pairs.matrix, best_of_each(speeds))
    if pairs.model.knows_fabric:  # an unknown model may be a mesh, which is no tree
        least = limits.NEIGHBOURS.value * max(speeds.values())
        island = islands(pair for pair, speed in speeds.items() if speed >= least)
        near = {pair: speed for pair, speed in speeds.items() if within(island, pair)}
        yield LinkClass(rule, Part.PCIE_PATH, pairs.matrix, near)


def fan_row(matrix: Matrix) -> Sequence[float | None]:
    return matrix.rows[0] if len(matrix.rows) == 1 else [row[0] for row in matrix.rows]


def _fans(server: Server, matrix: Matrix, *, has_sharper_test: bool) -> Iterator[LinkClass]:
    """One figure for each GPU with all its peers at once."""
    row = fan_row(matrix)
    for group in server.peer_groups:
        model = group.model
        if model.fabric == "switch" and len(row) == len(server.gpus):
            speeds: Speeds = {(gpu,): row[gpu] or 0 for gpu in group.gpus}
            if any(speeds.values()):
                ceiling = 0 if server.confidential else model.nvlink
                yield LinkClass(limits.FAN, Part.SWITCH, matrix, speeds, ceiling, has_sharper_test=has_sharper_test)
