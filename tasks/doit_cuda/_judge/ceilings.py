"""What each cell of a matrix could be at best."""

from __future__ import annotations

from .._model.catalogue import Link, Test
from .._model.output import Matrix
from .._model.record import Measurement
from . import limits
from .case import Case
from .gpu_models import C2C, Model, pcie_ceiling


def over_nvlink(model: Model) -> float:
    """The figure above which a pair cannot be joined by PCIe alone."""
    return limits.OVER_PCIE.value * (model.pcie or pcie_ceiling(int(limits.NEWEST_HOST.value)))


def memory(case: Case, index: int, test: Test) -> float:
    """0 if not known. A copy reads and writes each byte, but counts it once."""
    bandwidth = 0 if index in case.slices else case.facts[index].memory_bandwidth or case.models[index].memory
    return bandwidth if test.touches_once else bandwidth / 2


def _limit(case: Case, index: int, test: Test) -> float:
    """The figure that no working clock could exceed on a link to the host or to peers; 0 if not known."""
    model = case.models[index]
    if test.link is Link.HOST:
        return C2C if model.c2c else model.host
    if not model.knows_fabric:
        return 0
    return max(model.nvlink, model.pcie) if test.link is Link.PEER else model.nvlink + model.pcie


def measurements(case: Case, matrix: Matrix, fits: bool) -> list[Measurement]:
    """The cells that hold a value, each with its link's ceiling if the matrix fits the GPUs."""
    key, test = matrix.key, matrix.meaning
    unit, scale = test.unit, test.directions(case.output.release)
    ceilings: list[float | None] = [None] * len(matrix.rows[0])
    has_ceilings = fits and test.by_gpu and test.unit == "GB/s"
    if has_ceilings:
        for group in case.groups:
            alike = _limit(case, group[0], test)
            for index in group:
                ceilings[index] = (memory(case, index, test) if test.link is Link.LOCAL else alike) * scale or None
    square = test.link is Link.PEER
    found = [
        Measurement(key, row, column, value, unit, ceilings[column])
        for row, values in enumerate(matrix.rows)
        for column, value in enumerate(values)
        if value is not None and (value or not square or row != column)
    ]
    if has_ceilings and test.link in (Link.PEER, Link.FAN) and any(model.fabric == "bridge" for model in case.models):
        for each in found:
            model = case.models[each.column]
            if model.fabric == "bridge" and each.value <= over_nvlink(model) * scale:
                each.ceiling = model.host * scale
    return found


def impossible(case: Case, test: Test, found: list[Measurement]) -> Measurement | None:
    output = case.output
    slack = limits.ABOVE_LINK.value
    if test.link is Link.LOCAL:
        if output.small_buffer or (output.benchmark == "nvbandwidth" and output.release < (0, 7)):
            return None  # a small buffer stays in the cache
        slack = limits.ABOVE_MEMORY.value
    for each in found:
        if each.ceiling and each.value > slack * each.ceiling:
            return each
    return None
