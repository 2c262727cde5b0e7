"""What each cell of a matrix could be at best."""

from .._model.catalogue import Link, Test
from .._model.measurement import Measurement
from .._model.output import Matrix
from . import limits
from .gpu_models import C2C, Model, pcie_ceiling
from .server import Server


def over_nvlink(model: Model) -> float:
    """The figure above which a pair cannot be joined by PCIe alone."""
    return limits.OVER_PCIE.value * (model.pcie or pcie_ceiling(int(limits.NEWEST_HOST.value)))


def memory(server: Server, index: int, test: Test) -> float:
    """0 if not known. A copy reads and writes each byte, but counts it once."""
    bandwidth = 0 if server.is_slice(index) else server.facts[index].memory_bandwidth or server.models[index].memory
    return bandwidth if test.touches_once else bandwidth / 2


def _limit(server: Server, index: int, test: Test) -> float:
    """The figure that no working clock could exceed, one way; 0 if not known."""
    model = server.models[index]
    if test.link is Link.LOCAL:
        return memory(server, index, test)
    if test.link is Link.HOST:
        return C2C if model.c2c else model.host
    if not model.knows_fabric:
        return 0
    return max(model.nvlink, model.pcie) if test.link is Link.PEER else model.nvlink + model.pcie


def measurements(server: Server, matrix: Matrix) -> list[Measurement]:
    """The cells that hold a value, each with its link's ceiling if the matrix fits the GPUs."""
    key, test = matrix.key, matrix.meaning
    directions = test.directions(server.output.release)
    has_ceilings = matrix.fits(len(server.gpus)) and test.by_gpu and test.unit == "GB/s"
    columns = range(len(matrix.rows[0]))
    ceilings = [_limit(server, column, test) * directions if has_ceilings else 0 for column in columns]
    has_diagonal = test.link is Link.PEER  # older versions print 0.00 there
    cells = [
        Measurement(key, row, column, value, test.unit, ceilings[column] or None)
        for row, values in enumerate(matrix.rows)
        for column, value in enumerate(values)
        if value is not None and not (has_diagonal and row == column and value == 0)
    ]
    if has_ceilings and test.link in (Link.PEER, Link.FAN):
        for cell in cells:
            model = server.models[cell.column]
            is_over_pcie = model.fabric == "bridge" and cell.value <= over_nvlink(model) * directions
            if is_over_pcie:
                cell.ceiling = model.host * directions
    return cells


def impossible(server: Server, test: Test, cells: list[Measurement]) -> Measurement | None:
    """The first cell that is above what its link can carry."""
    output = server.output
    slack = limits.ABOVE_LINK.value
    if test.link is Link.LOCAL:
        if output.small_buffer or (output.benchmark == "nvbandwidth" and output.release < (0, 7)):
            return None  # a small buffer stays in the cache
        slack = limits.ABOVE_MEMORY.value
    for each in cells:
        if each.ceiling and each.value > slack * each.ceiling:
            return each
    return None
