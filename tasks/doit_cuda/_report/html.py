"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from .._core import fs
from .._judge import like_nodes
from .._judge.past import Entry, Key
from .._model.record import RANK, Record
from .._project.settings import Settings
from . import charts, heatmap, overview
from .terminal import Summary

_TEMPLATES = Path(__file__).with_name("templates")
#: With more runs than this, each is packed away and opened on a click, so that the page loads at once.
_OPEN_RUNS = 6


class _Run(NamedTuple):
    node: str
    verdict: str
    packed: bytes


def _trends(
    record: Record, shown: Sequence[heatmap.Matrix], past: Sequence[Entry]
) -> Iterator[tuple[str, str, Markup]]:
    runs = [each for each in past if each.verdict != "unknown" and each.time <= (record.time or each.time)]
    for test, unit, _, _ in shown:
        points = [charts.Point(each.time, each.weakest[test], each.verdict) for each in runs if test in each.weakest]
        if len(points) > 1:
            if points[-1].label == record.time:  # it may have been judged again since it was stored
                points[-1] = points[-1]._replace(verdict=record.verdict)
            first, last = points[0].value, points[-1].value
            change = f" ({last / first - 1:+.1%})" if first > 0 else ""
            yield test, f"{unit}, from {first:.4g} to {last:.4g}{change}", charts.trend(test, points)


def write(path: Path, records: Iterable[Record], past: Callable[[Key], Sequence[Entry]], settings: Settings) -> Summary:
    """`past` gives a node's runs of a check, oldest first."""
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    template = env.get_template("run.html")
    summary, whole, runs = Summary(), overview.Overview(), list[_Run]()
    for record in records:
        summary.add(record)
        if record.replaced_by:
            continue
        whole.add(record, len(runs))
        matrices = list(heatmap.matrices(record))
        trends = list(_trends(record, matrices, past((record.node, record.check))))
        section = template.render(record=record, matrices=matrices, trends=trends)
        runs.append(_Run(record.node, record.verdict, zlib.compress(section.encode(errors="backslashreplace"), 6)))
    gravest = sorted(range(len(runs)), key=lambda index: -RANK[runs[index].verdict])
    script = (_TEMPLATES / "fleet.js").read_text()
    page = env.get_template("report.html").stream(
        summary=summary,
        whole=whole,
        today=time.strftime("%Y-%m-%d %H:%M", time.gmtime()),
        site_criteria=overview.site_criteria(settings),
        link_criteria=overview.link_criteria(),
        like=like_nodes,
        runs=runs,
        opened=[Markup(zlib.decompress(runs[index].packed).decode()) for index in gravest[:_OPEN_RUNS]],
        fleet=len(runs) > _OPEN_RUNS,
        packed=(base64.b64encode(run.packed).decode() for run in runs),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with fs.delivering(path) as scratch:
        page.dump(str(scratch), encoding="utf-8", errors="backslashreplace")
    return summary
