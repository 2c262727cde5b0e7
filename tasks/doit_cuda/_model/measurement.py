"""One figure that a benchmark gave. It is part of a record, so keys may be added and never changed."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from . import catalogue
from .catalogue import Link, Test

Better = Literal["higher", "lower", "neither"]


class Measurement(msgspec.Struct, omit_defaults=True, gc=False):
    """One cell of a matrix, or one match of a metric's pattern."""

    #: The name on the matrix's `SUM` line, or the name of your metric.
    test: str
    #: The cell's row: a GPU in a test between GPUs, and otherwise 0. For nccl-tests, the number of nodes.
    row: int
    #: The cell's column, which is a GPU. For nccl-tests, the number of GPUs; for a metric, the number of the match.
    column: int
    #: The figure.
    value: float
    #: Such as `GB/s`, `TFLOP/s` or `ns`.
    unit: str
    #: What the link could carry, if that is known.
    ceiling: float | None = None
    #: For a metric of yours, `higher`, `lower` or `neither`.
    better: Better | None = None
    #: For a metric of yours, its lower limit.
    least: float | None = None
    #: For a metric of yours, its upper limit.
    most: float | None = None

    @property
    def is_metric(self) -> bool:
        return self.better is not None

    @property
    def meaning(self) -> Test:
        return Test(Link.UNKNOWN, "") if self.is_metric else catalogue.lookup(self.test)

    @property
    def direction(self) -> Better:
        return self.better or ("lower" if self.unit == "ns" else "higher")

    @property
    def ends(self) -> set[int]:
        """The GPUs at the ends of the link that was measured. A metric has none."""
        if self.is_metric:
            return set()
        return {self.row, self.column} if self.meaning.link is Link.PEER else {self.column}

    @property
    def excess(self) -> float:
        """How far the value is beyond its limits; 0 within them."""
        below = 0 if self.least is None else self.least - self.value
        above = 0 if self.most is None else self.value - self.most
        return max(below, above, 0)

    @property
    def limits(self) -> str:
        bounds = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{words} {limit:.10g}" for words, limit in bounds if limit is not None)


def weakest(cells: Sequence[Measurement]) -> float:
    """The worst figure of one test."""
    values = [cell.value for cell in cells]
    return max(values) if cells[0].direction == "lower" else min(values)
