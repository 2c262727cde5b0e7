"""Ranks a fleet's GPUs by their own speed: that of their tensor cores, and that of their memory."""

from bisect import insort
from collections import defaultdict
from statistics import median
from typing import NamedTuple

from .._model.catalogue import COMPUTE_BURN, MEMORY_CHECK
from .._model.record import Record

_TESTS = (COMPUTE_BURN, "device_compute_check", MEMORY_CHECK)
_GPUS_SHOWN = 10


class RankedGpu(NamedTuple):
    value: float
    node: str
    number: int
    serial: str


class Table(NamedTuple):
    model: str
    test: str
    unit: str
    median: float
    #: The slowest comes first.
    gpus: list[RankedGpu]


class SlowestGpus:
    def __init__(self) -> None:
        # By model, test and unit.
        self._values: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._slowest: dict[tuple[str, str, str], list[RankedGpu]] = defaultdict(list)

    def add(self, record: Record) -> None:
        if record.own_verdict == "unknown":
            return
        for cell in record.measurements:
            if cell.test in _TESTS and not cell.is_metric and cell.column < len(record.gpus):
                gpu = record.gpus[cell.column]
                key = gpu.name, cell.test, cell.unit
                self._values[key].append(cell.value)
                insort(self._slowest[key], RankedGpu(cell.value, record.node, gpu.index, gpu.serial))
                del self._slowest[key][_GPUS_SHOWN:]

    def tables(self) -> list[Table]:
        tables = (Table(*key, median(values), self._slowest[key]) for key, values in self._values.items())
        ranked = [each for each in tables if len(each.gpus) > 1 and each.median > 0]
        return sorted(ranked, key=lambda each: (each.model, _TESTS.index(each.test)))
