"""What each cell of a matrix could be at best."""

from __future__ import annotations

from .._measure.catalogue import Link, Test
from .._measure.output import Matrix
from .._measure.record import Measurement
from .case import Case
from .models import C2C, Model, pcie_ceiling
from .pairs import over_nvlink


def _limit(model: Model, test: Test) -> float:
    """The figure that no working clock could exceed; 0 if not known."""
    if test.latency:
        return 0
    if test.link is Link.HOST:
        return C2C if model.c2c else model.host
    if test.link is Link.LOCAL:
        return model.memory / 2  # each byte is read and written, but counted once
    pcie = pcie_ceiling(model.pcie_generation, model.pcie_lanes)
    if test.link is Link.PEER:
        return max(model.nvlink, pcie)
    return model.nvlink + pcie if test.link is Link.FAN else 0


def measurements(case: Case, matrix: Matrix, test: Test, fits: bool) -> list[Measurement]:
    """The cells that hold a value, each with its link's ceiling if the matrix fits the GPUs."""
    key, unit = matrix.key, matrix.unit
    scale = test.directions(case.output.release)
    ceilings: list[float | None] = [None] * len(matrix.rows[0])
    if fits and test.by_gpu:
        ceilings = [_limit(model, test) * scale or None for model in case.models]
    square = test.link is Link.PEER
    found = [
        Measurement(key, row, column, value, unit, ceilings[column])
        for row, values in enumerate(matrix.rows)
        for column, value in enumerate(values)
        if value is not None and (value or not square or row != column)
    ]
    if fits and test.link in (Link.PEER, Link.FAN) and not test.latency:
        for each in found if any(model.fabric == "bridge" for model in case.models) else ():
            model = case.models[each.column]
            if model.fabric == "bridge" and not over_nvlink(model, each.value / scale):
                each.ceiling = model.host * scale
    return found


def impossible(case: Case, test: Test, found: list[Measurement]) -> Measurement | None:
    output = case.output
    if test.link is Link.LOCAL and (
        output.small_buffer or (output.benchmark == "nvbandwidth" and output.release < (0, 7))
    ):
        return None  # a small buffer stays in the cache
    slack = 1.15 if test.link is Link.LOCAL else 1.06
    return next((each for each in found if each.ceiling and each.value > slack * each.ceiling), None)
