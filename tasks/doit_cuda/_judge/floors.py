"""A site's own limits, from floors=. They need only a record, so they apply to a stored one too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._model import kinds
from .._model.catalogue import Link
from .._model.finding import Finding, Rule, Subject
from .._model.gpu import name_gpus
from .._model.measurement import Measurement
from .._model.record import Record
from . import gpu_models

#: By TEST, or by MODEL/TEST.
Floors = Mapping[str, float]


class _Breach(NamedTuple):
    #: As a share of the floor.
    excess: float
    gpus: tuple[int, ...]
    cell: Measurement
    floor: float


def names(cell: Measurement) -> list[str]:
    """What a floor for this figure may be called. A floor on a test with three matrices holds for each direction."""
    part = cell.meaning.part
    return [cell.test] if part in ("", "total") else [cell.test, cell.test.removesuffix(f"_{part}")]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def _fits(table: str, gpu: str) -> bool:
    """The driver's name for an SXM module may lack that word, as in "H100 80GB HBM3"."""
    model = gpu_models.lookup(gpu)
    is_module = model.soldered and not model.vgpu
    return _words(table) <= _words(f"{gpu} SXM" if is_module else gpu)


def _table_of(name: str) -> str:
    return name.rpartition("/")[0]


def for_model(floors: Floors, gpu: str) -> dict[str, float]:
    """By test. A model's table fits if the GPU's name has all its words, and the table with the most words wins."""
    fitting = [name for name in floors if _fits(_table_of(name), gpu)]
    fitting.sort(key=lambda name: len(_words(_table_of(name))))
    return {name.rpartition("/")[2]: floors[name] for name in fitting}


def findings(record: Record, floors: Floors) -> Iterator[Finding]:
    if not (floors and record.measurements):
        return
    models = list(dict.fromkeys(gpu.name for gpu in record.gpus)) or [""]
    by_model = {model: for_model(floors, model) for model in models}
    if not _is_in_doubt(record):
        by_gpus = defaultdict(list)
        for breach in _breaches(record, by_model):
            by_gpus[breach.gpus].append(breach)
        yield from (_finding(record, by_gpus[gpus]) for gpus in sorted(by_gpus))
    if not record.has_metrics:
        yield from _unused(record, floors, by_model)


def _is_in_doubt(record: Record) -> bool:
    """Another process slows any link, and a program that did not finish may have printed half a figure."""
    return record.has(kinds.GPU_IN_USE) or (record.has(kinds.BENCHMARK_ERROR) and record.has_metrics)


def _breaches(record: Record, by_model: Mapping[str, Floors]) -> Iterator[_Breach]:
    for cells in record.by_test().values():
        first = cells[0]
        for model, floors in by_model.items():
            floor = next((floors[name] for name in names(first) if name in floors), None)
            is_metrics_own_limit = floor in (first.least, first.most)
            if not floor or is_metrics_own_limit:
                continue
            for cell in cells:
                excess = cell.value / floor - 1 if cell.direction == "lower" else 1 - cell.value / floor
                if excess <= 0:
                    continue
                gpus = tuple(sorted(index for index in cell.ends if index < len(record.gpus)))
                if not gpus or record.gpus[gpus[-1]].name == model:
                    yield _Breach(excess, gpus, cell, floor)


def _finding(record: Record, breaches: list[_Breach]) -> Finding:
    """The breaches are of one GPU or pair, and the finding has the figures of the worst."""
    _, gpus, cell, floor = max(breaches, key=lambda each: (each.excess, each.cell.test))
    subject = name_gpus([record.gpus[index] for index in gpus]) if gpus else "The host"
    if cell.meaning.link is Link.COLLECTIVE:
        subject = "This run"
    text = f"{subject}: {cell.test} is {cell.value:.1f} {cell.unit}, and this site's limit in floors= is {floor:g}."
    if other_tests := sorted({each.cell.test for each in breaches} - {cell.test}):
        text += f" The limit is missed in {', '.join(other_tests)} too."
    kind = "beyond the site's floor"
    return Finding("fail", list(gpus), text, kind, cell.test, rule=Rule.FLOORS, value=cell.value, limit=floor)


def _unused(record: Record, floors: Floors, by_model: Mapping[str, Floors]) -> Iterator[Finding]:
    tables = set(map(_table_of, floors)) - {""}
    without_table = [model for model in by_model if not any(_fits(table, model) for table in tables)]
    if tables and without_table and record.gpus:
        model = without_table[0] or "an unnamed GPU"
        text = f"floors= has tables for {', '.join(sorted(tables))}, and none for {model}."
        gpus = [gpu.index for gpu in record.gpus if gpu.name in without_table]
        yield Finding("note", gpus, text, kinds.UNUSED_FLOOR, rule=Rule.FLOORS, subject=Subject.GPU)
    measured = {name for cells in record.by_test().values() for name in names(cells[0])}
    if unmeasured := sorted({name for each in by_model.values() for name in each} - measured):
        text = f"floors= names tests that were not measured: {', '.join(unmeasured)}."
        yield Finding("note", [], text, kinds.UNUSED_FLOOR, rule=Rule.FLOORS)
