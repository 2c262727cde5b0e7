"""The report: one HTML file that needs no network."""

import base64
import hashlib
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from .._core import console, fs
from .._core.errors import Error
from .._evidence.fleet_status import FleetStatus
from .._judge import like_nodes
from .._judge.fault_closing import what_closes
from .._judge.summary import RunSummary
from .._model.fault import Fault
from .._model.finding import RANK
from .._model.record import Key, Record
from .._project.project import Project
from .._project.settings import Settings
from . import charts, heatmap, overview
from .pair_picture import PairPictures
from .slowest_gpus import SlowestGpus
from .terminal import Summary

_NAME = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")
#: With more runs than this, each is packed away and opened on a click, so that the page loads at once.
_OPEN_RUNS = 6
_Past = Callable[[Key], Sequence[RunSummary]]


class _Run(NamedTuple):
    node: str
    verdict: str
    packed: bytes


def _trends(
    record: Record, shown: Sequence[heatmap.Heatmap], past: Sequence[RunSummary]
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


def write(
    path: Path, records: Iterable[Record], past: _Past, settings: Settings, faults: Sequence[Fault] = ()
) -> Summary:
    """`past` gives a node's runs of a check, oldest first. `faults` are those to list, open or closed."""
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    template = env.get_template("run.html")
    summary, totals, slowest = Summary(), overview.Overview(), SlowestGpus()
    pictures = PairPictures()
    runs: list[_Run] = []
    for record in records:
        summary.add(record)
        if record.replaced_by:
            continue
        totals.add(record, len(runs))
        slowest.add(record)
        pictures.add(record)
        matrices = list(heatmap.heatmaps(record))
        trends = list(_trends(record, matrices, past(record.key)))
        section = template.render(record=record, matrices=matrices, trends=trends)
        runs.append(_Run(record.node, record.verdict, zlib.compress(section.encode(errors="backslashreplace"), 6)))
    gravest = sorted(range(len(runs)), key=lambda index: -RANK[runs[index].verdict])
    script = (_TEMPLATES / "fleet.js").read_text()
    page = env.get_template("report.html").stream(
        summary=summary,
        overview=totals,
        faults=faults,
        open_faults=[each for each in faults if each.is_open],
        what_closes=what_closes,
        slowest=slowest.tables(),
        pictures=list(pictures),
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


def write_report(project: Project, records: Iterable[Record], past: _Past, faults: Sequence[Fault] = ()) -> Summary:
    return write(project.outputs / _NAME, records, past, project.settings, faults)


def write_fleet_report(project: Project, status: FleetStatus) -> Summary:
    """Of each node's latest run of each check."""
    status.name_left_out()
    unreadable = list(status.unreadable())
    if not (status.keys or unreadable):
        raise Error(
            f"{project.shown(project.runs)}/ holds no run to report.",
            "Measure first with `doit` or `doit fleet`, or name logs: `doit report FILE...`.",
        )
    return write_report(project, chain(status.records(), unreadable), status.past, status.ledger.list_all())


def announce(project: Project, report: Summary, shown: Summary | None = None) -> None:
    """Says that the report was written. `shown` is the summary that has just been printed."""
    line = f"Wrote {project.shown(project.outputs / _NAME)}."
    if not shown:
        line += f" Verdict: {report.outcome}"
    elif report.outcome != shown.outcome:
        line += f" With the stored runs of all nodes and checks: {report.outcome}"
    console.say(line)
