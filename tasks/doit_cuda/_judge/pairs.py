"""A square matrix as pairs of GPUs, and the fabric that joins them."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations

from .._model.output import Matrix, Output
from . import ceilings, limits
from .server import Group
from .slow_links import Ends, Part, Speeds

_FABRICS = {"switch": Part.SWITCH, "mesh": Part.MESH, "bridge": Part.BRIDGE, "": Part.PCIE_PATH}


class Pairs:
    """One matrix, over GPUs that should be alike as peers."""

    def __init__(self, output: Output, matrix: Matrix, group: Group) -> None:
        self.matrix, self.test, self.group, self.model = matrix, matrix.meaning, group, group.model
        #: Each pair's slower direction, of those that were measured.
        self.speeds: dict[Ends, float] = {}
        #: The pairs that lack a figure in either direction.
        self.holes: list[Ends] = []
        self._read_pairs(self.test.directions(output.release))
        is_from_table = self.model.knows_fabric or self.test.latency
        self.fabric = _FABRICS[self.model.fabric] if is_from_table else self._seen_fabric()
        #: They are on a board of four with no switch, as far as their speed tells.
        self.is_direct = (
            self.model.board_of_four
            and max(len(group.gpus), group.present) <= 4
            and not self.test.latency
            and 0 < max(self.speeds.values(), default=0) <= limits.BOARD_OF_FOUR.value * self.model.nvlink
        )
        #: The holes are pairs that were not chosen, rather than pairs with no peer access.
        self.sampled = bool(self.holes and self.speeds) and self._is_sampled(output)

    def _read_pairs(self, directions: int) -> None:
        rows = self.matrix.rows
        if self.test.latency:
            rows = [[1 / time if time else None for time in row] for row in rows]
        for a, b in combinations(self.group.gpus, 2):
            there, back = rows[a][b], rows[b][a]
            if there and back:
                self.speeds[a, b] = min(there, back) / directions
                continue
            self.holes.append((a, b))
            if one_way := there or back:
                self.speeds[a, b] = one_way / directions

    def _seen_fabric(self) -> Part:
        """For an unknown model. A mesh is no faster than a newer PCIe, and is taken for that."""
        partners = Counter(gpu for pair in self.over_nvlink() for gpu in pair)
        if not partners:
            return Part.PCIE_PATH
        return Part.SWITCH if 2 * max(partners.values()) >= len(self.group.gpus) else Part.BRIDGE

    def _is_sampled(self, output: Output) -> bool:
        """Since v0.10, N/A has both meanings."""
        if output.benchmark != "nvbandwidth" or output.release < (0, 10):
            return False
        count, reached = len(self.group.gpus), len(best_of_each(self.speeds))
        if any(pair in self.speeds for pair in self.holes) or (len(self.speeds) == 1 and count > 3):
            return True
        # Faults take whole GPUs away, and a few pairs among the rest.
        other_holes = reached * (reached - 1) // 2 - len(self.speeds)
        like_faults = 2 * other_holes < len(self.speeds) if count > 3 else len(self.holes) == 1
        return self.fabric is Part.SWITCH and not like_faults

    def over_nvlink(self) -> Speeds:
        least = ceilings.over_nvlink(self.model)
        return {pair: speed for pair, speed in self.speeds.items() if speed > least}


def best_of_each(speeds: Speeds) -> dict[Ends, float]:
    """Each GPU's fastest pair."""
    best: dict[Ends, float] = {}
    for pair, speed in speeds.items():
        for gpu in pair:
            best[gpu,] = max(speed, best.get((gpu,), 0))
    return best


def islands(pairs: Iterable[Ends]) -> dict[int, set[int]]:
    """For each GPU in these pairs, all those that it reaches over them, and itself."""
    island: dict[int, set[int]] = {}
    for a, b in pairs:
        if not within(island, (a, b)):
            joined = island.get(a, {a}) | island.get(b, {b})
            island |= dict.fromkeys(joined, joined)
    return island


def within(island: dict[int, set[int]], pair: Ends) -> bool:
    return pair[1] in island.get(pair[0], ())
