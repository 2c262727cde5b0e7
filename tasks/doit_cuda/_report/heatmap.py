"""A run's figures as matrices. A cell is coloured only if a finding rests on it."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from .._model import catalogue, kinds
from .._model.catalogue import Link
from .._model.finding import RANK, Finding
from .._model.measurement import Measurement
from .._model.record import Record
from .terminal import name_extent

_MOST_MATCHES = 64
_MOST_CELLS = 1 << 20
#: The two directions of a both-ways test say what their total says if they differ by no more than this.
_SAME = 0.10


class Heatmap(NamedTuple):
    test: str
    unit: str
    basis: str
    #: Made here rather than in the template, for speed. They hold numbers only.
    rows: Markup


def heatmaps(record: Record) -> Iterator[Heatmap]:
    tests = record.by_test()
    problems = record.problems
    for test, cells in tests.items():
        if cells[0].is_metric:
            yield _metric_row(test, cells)
            continue
        if test in catalogue.COLLECTIVES:
            yield _collective_row(test, cells, [each for each in problems if is_about(each, test)])
            continue
        part = cells[0].meaning.part
        stem = test.removesuffix(part)
        is_merged = bool(part) and _directions_agree(stem, tests)
        if not is_merged or part == "total":
            findings = [each for each in problems if is_about(each, test)]
            yield _matrix(test, cells, len(record.gpus), findings, is_merged=is_merged)


def is_about(finding: Finding, test: str) -> bool:
    """A slow link is slow in each test that loads it. A total stands for its two directions too."""
    link = Link.PEER if finding.kind == kinds.SLOW_PEER_LINKS else catalogue.lookup(finding.test).link
    if finding.kind in kinds.SLOW and link is not Link.UNKNOWN:
        return catalogue.lookup(test).link is link
    names = [finding.test, *finding.seen_in]
    if test.endswith("_total"):
        return any(name.startswith(test.removesuffix("_total")) for name in names)
    return test in names


def _directions_agree(stem: str, tests: dict[str, list[Measurement]]) -> bool:
    one, other = (tests.get(f"{stem}read{number}") or tests.get(f"{stem}write{number}", []) for number in (1, 2))
    if f"{stem}total" not in tests or len(one) != len(other):
        return False
    return all(abs(a.value - b.value) <= _SAME * max(a.value, b.value) for a, b in zip(one, other, strict=True))


def _metric_row(name: str, cells: list[Measurement]) -> Heatmap:
    shown = cells[:_MOST_MATCHES]
    head = "".join(f"<th>{cell.column}" for cell in shown)
    body = "".join(f"<td{' class=fail' if cell.excess else ''}>{cell.value:.10g}" for cell in shown)
    basis = f"must be {cells[0].limits}" if cells[0].limits else "with no limit"
    if len(shown) < len(cells):
        basis += f"; the first {len(shown)} of {len(cells)} matches"
    return Heatmap(name, cells[0].unit, basis, Markup(f"<tr>{head}<tr>{body}"))


def _collective_row(test: str, cells: list[Measurement], findings: list[Finding]) -> Heatmap:
    severity = max((each.severity for each in findings), key=RANK.__getitem__, default="")
    tone = f" class={severity}" if severity else ""
    head = body = ""
    for cell in cells[:_MOST_MATCHES]:
        share = f"<small>{cell.value / cell.ceiling:.0%}</small>" if cell.ceiling else ""
        head += f"<th>{name_extent(cell)}"
        body += f"<td{tone}>{cell.value:.1f}{share}"
    return Heatmap(
        test, cells[0].unit, "the peak bus bandwidth, and its share of any ceiling", Markup(f"<tr>{head}<tr>{body}")
    )


def _blamed(cell: Measurement, findings: list[Finding]) -> str:
    """The gravest severity of the findings about this cell's link."""
    severities = []
    for finding in findings:
        gpus = set(finding.gpus)
        is_about_cell = cell.ends <= gpus if len(gpus) > 1 else gpus <= cell.ends
        if is_about_cell:
            severities.append(finding.severity)
    return max(severities, key=RANK.__getitem__, default="")


def _matrix(test: str, cells: list[Measurement], gpus: int, findings: list[Finding], *, is_merged: bool) -> Heatmap:
    kind = cells[0].meaning
    columns = max(max(cell.column for cell in cells) + 1, gpus if kind.by_gpu else 0)
    rows = max(max(cell.row for cell in cells) + 1, gpus if kind.link is Link.PEER else 0)
    if rows * columns > _MOST_CELLS:  # an edited record
        rows = columns = 0
    lower_is_better = cells[0].unit == "ns"
    values = [cell.value for cell in cells]
    best = min(values) if lower_is_better else max(values)
    grid = [["<td class=none>N/A"] * columns for _ in range(rows)]
    if kind.link is Link.PEER:
        for index in range(rows):
            grid[index][index % columns] = "<td class=self>"
    for cell in cells:
        if 0 <= cell.row < rows and 0 <= cell.column < columns:
            share = best / (cell.value or 1) if lower_is_better else cell.value / (cell.ceiling or best or 1)
            severity = _blamed(cell, findings)
            tone = f" class={severity}" if severity else ""
            grid[cell.row][cell.column] = f"<td{tone}>{cell.value:.1f}<small>{share:.0%}</small>"
    label = "GPU " if gpus else ""
    head = "".join(f"<th>{label}{column}" for column in range(columns))
    row_labels = [f"{label}{number}" if rows > 1 else "" for number in range(rows)]
    body = "".join(f"<tr><th>{name}{''.join(row)}" for name, row in zip(row_labels, grid, strict=True))
    ceilings = " or ".join(f"{each:g}" for each in sorted({cell.ceiling for cell in cells if cell.ceiling}))
    basis = f"and the share of the ceiling, {ceilings}" if ceilings else "and the share of the best cell"
    if is_merged:
        basis += f"; the two directions agree within {_SAME:.0%}"
    return Heatmap(test, cells[0].unit, basis, Markup(f"<tr><th>{head}{body}"))
