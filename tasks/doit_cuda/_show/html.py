"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from .. import _files
from .._measure.catalogue import Link
from .._measure.record import RANK, Measurement, Record
from .terminal import Summary

_TEMPLATES = Path(__file__).with_name("templates")
#: With more runs than this, each is packed away and opened on a click, so that the page loads at once.
_OPEN_RUNS = 6
_TREND_RUNS = 100
_MOST_MATCHES = 64


class Point(NamedTuple):
    time: str
    value: float
    verdict: str


class Trend:
    """Each test's weakest link over time, by node."""

    def __init__(self) -> None:
        self.series: dict[str, dict[tuple[str, str], list[Point]]] = defaultdict(lambda: defaultdict(list))

    def add(self, record: Record) -> None:
        for test, cells in record.by_test().items():
            weakest = (max if cells[0].direction == "lower" else min)(cell.value for cell in cells)
            label = f"{record.benchmark}: {test}" if cells[0].is_metric else test
            points = self.series[record.node][label, cells[0].unit]
            points.append(Point(record.time, weakest, record.verdict))
            del points[:-_TREND_RUNS]

    def charts(self, node: str) -> list[dict[str, object]]:
        charts: list[dict[str, object]] = []
        for (test, unit), points in self.series.get(node, {}).items():
            if len(points) > 1 and (top := max(point.value for point in points)) > 0:
                step = 320 / (len(points) - 1)
                dots = [
                    (round(10 + index * step, 1), round(70 - 60 * max(point.value, 0) / top, 1), point)
                    for index, point in enumerate(points)
                ]
                charts.append({"test": test, "unit": unit, "top": top, "dots": dots})
        return charts


def _metric_row(name: str, cells: list[Measurement]) -> dict[str, object]:
    shown = cells[:_MOST_MATCHES]
    head = "".join(f"<th>{cell.column}" for cell in shown)
    body = "".join(f"<td class=h{0 if cell.excess else 9}>{cell.value:.10g}" for cell in shown)
    basis = f"must be {cells[0].limits}" if cells[0].limits else "with no limit"
    if len(shown) < len(cells):
        basis += f"; the first {len(shown)} of {len(cells)} matches"
    return {"test": name, "unit": cells[0].unit, "basis": basis, "rows": Markup(f"<tr>{head}<tr>{body}")}


def _heat_map(test: str, cells: list[Measurement], gpus: int) -> dict[str, object]:
    """The rows are made here rather than in the template, for speed. They hold numbers only."""
    if cells[0].is_metric:
        return _metric_row(test, cells)
    kind = cells[0].meaning
    columns = max(max(cell.column for cell in cells) + 1, gpus if kind.by_gpu else 0)
    rows = max(max(cell.row for cell in cells) + 1, gpus if kind.link is Link.PEER else 0)
    if rows * columns > 1 << 20:  # an edited record
        rows = columns = 0
    lower_is_better = cells[0].unit == "ns"
    best = (min if lower_is_better else max)(cell.value for cell in cells)
    grid = [["<td>N/A"] * columns for _ in range(rows)]
    for index in range(rows if kind.link is Link.PEER else 0):
        grid[index][index % columns] = "<td class=self>"
    for cell in cells:
        if 0 <= cell.row < rows and 0 <= cell.column < columns:
            share = best / (cell.value or 1) if lower_is_better else cell.value / (cell.ceiling or best or 1)
            grid[cell.row][cell.column] = (
                f"<td class=h{min(int(share * 10), 9)}>{cell.value:.1f}<small>{share:.0%}</small>"
            )
    label = "GPU " if gpus else ""
    head = "".join(f"<th>{label}{column}" for column in range(columns))
    body = "".join(f"<tr><th>{f'{label}{number}' if rows > 1 else ''}{''.join(row)}" for number, row in enumerate(grid))
    ceilings = sorted({cell.ceiling for cell in cells if cell.ceiling})
    basis = (
        f"as a share of the ceiling, {' or '.join(f'{each:g}' for each in ceilings)}"
        if ceilings
        else "as a share of the best cell (no ceiling is known)"
    )
    return {"test": test, "unit": cells[0].unit, "basis": basis, "rows": Markup(f"<tr><th>{head}{body}")}


class _Run(NamedTuple):
    node: str
    verdict: str
    problems: list[str]
    packed: bytes


def write(path: Path, records: Iterable[Record], trend: Trend) -> Summary:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    template = env.get_template("run.html")
    summary, runs = Summary(), []
    for record in records:
        summary.add(record)
        maps = [_heat_map(test, cells, len(record.gpus)) for test, cells in record.by_test().items()]
        section = template.render(record=record, maps=maps, charts=trend.charts(record.node))
        problems = [finding.message for finding in record.findings if finding.severity != "note"]
        runs.append(_Run(record.node, record.verdict, problems[:1], zlib.compress(section.encode(), 6)))
    gravest = sorted(range(len(runs)), key=lambda index: -RANK[runs[index].verdict])
    script = (_TEMPLATES / "fleet.js").read_text()
    page = env.get_template("report.html").stream(
        summary=summary,
        runs=runs,
        troubled=[index for index in gravest if runs[index].problems][:200],
        opened=[Markup(zlib.decompress(runs[index].packed).decode()) for index in gravest[:_OPEN_RUNS]],
        fleet=len(runs) > _OPEN_RUNS,
        packed=(base64.b64encode(run.packed).decode() for run in runs),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with _files.replacing(path) as scratch:
        page.dump(str(scratch), encoding="utf-8", errors="backslashreplace")
    return summary
