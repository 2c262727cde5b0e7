"""A square matrix as pairs of GPUs, and the fabric that joins them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from .._model.output import Matrix
from . import ceilings, limits
from .limits import Part
from .server import Server
from .slow_links import Ends, Speeds

_FABRICS = {"switch": Part.SWITCH, "mesh": Part.MESH, "bridge": Part.BRIDGE, "": Part.PCIE_PATH}


class Pairs:
    """One matrix, over GPUs that should be alike as peers."""

    def __init__(self, server: Server, matrix: Matrix, group: Sequence[int]) -> None:
        self.matrix, self.test, self.group, self.model = matrix, matrix.meaning, group, server.models[group[0]]
        self.present = server.present(group)
        #: The driver has more such GPUs, so a GPU's neighbour may be among those that the run did not see.
        self.is_partial = self.present > len(group)
        #: Each pair's slower direction, of those that were measured.
        self.speeds: dict[Ends, float] = {}
        #: The pairs that lack a figure in either direction.
        self.holes: list[Ends] = []
        self._read_pairs(self.test.directions(server.output.release))
        is_from_table = self.model.knows_fabric or self.test.latency
        self.fabric = _FABRICS[self.model.fabric] if is_from_table else self._seen_fabric()
        #: They are on a board of four with no switch, as far as their speed tells.
        self.is_direct = (
            self.model.board_of_four
            and max(len(group), self.present) <= 4
            and not self.test.latency
            and 0 < max(self.speeds.values(), default=0) <= limits.BOARD_OF_FOUR.value * self.model.nvlink
        )
        #: The holes are pairs that were not chosen, rather than pairs with no peer access.
        self.sampled = bool(self.holes and self.speeds) and self._is_sampled(server)

    def _read_pairs(self, directions: int) -> None:
        rows = self.matrix.rows
        if self.test.latency:
            rows = [[1 / time if time else None for time in row] for row in rows]
        for a, b in combinations(self.group, 2):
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
        return Part.SWITCH if 2 * max(partners.values()) >= len(self.group) else Part.BRIDGE

    def _is_sampled(self, server: Server) -> bool:
        """Since v0.10, N/A has both meanings."""
        if server.output.benchmark != "nvbandwidth" or server.output.release < (0, 10):
            return False
        count, reached = len(self.group), len(best_of_each(self.speeds))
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
    best: dict[int, float] = defaultdict(float)
    for (a, b), speed in speeds.items():
        if speed > best[a]:
            best[a] = speed
        if speed > best[b]:
            best[b] = speed
    return {(gpu,): speed for gpu, speed in best.items()}


def islands(pairs: Iterable[Ends]) -> dict[int, int]:
    """For each GPU in these pairs, a number that it shares with all those that it reaches over them."""
    neighbours = defaultdict(list)
    for a, b in pairs:
        neighbours[a].append(b)
        neighbours[b].append(a)
    island: dict[int, int] = {}
    for start in neighbours:
        waiting = [start]
        while waiting:
            if (gpu := waiting.pop()) not in island:
                island[gpu] = start
                waiting += neighbours[gpu]
    return island


def within(island: dict[int, int], pair: Ends) -> bool:
    return island.get(pair[0], -1) == island.get(pair[1])
