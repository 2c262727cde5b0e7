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
from .._evidence.runs import Runs
from .._judge import like_nodes
from .._judge.fault_closing import what_closes
from .._judge.summary import RunSummary
from .._model.fault import Fault
from .._model.finding import RANK
from .._model.record import Key, Record
from .._project.project import Project
from . import charts, heatmap, overview
from .pair_picture import PairPictures
from .publish import emitting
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


def write(path: Path, runs: Runs, records: Iterable[Record], past: _Past, faults: Sequence[Fault] = ()) -> Summary:
    """`past` gives a node's runs of a check, oldest first. `faults` are those to list, open or closed."""
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    template = env.get_template("run.html")
    summary, totals, slowest = Summary(), overview.Overview(), SlowestGpus()
    pictures = PairPictures()
    sections: list[_Run] = []
    for record in records:
        summary.add(record)
        if record.replaced_by:
            continue
        totals.add(record, len(sections))
        slowest.add(record)
        pictures.add(record)
        matrices = list(heatmap.heatmaps(record))
        trends = list(_trends(record, matrices, past(record.key)))
        section = template.render(record=record, matrices=matrices, trends=trends)
        sections.append(_Run(record.node, record.verdict, zlib.compress(section.encode(errors="backslashreplace"), 6)))
    gravest = sorted(range(len(sections)), key=lambda index: -RANK[sections[index].verdict])
    script = (_TEMPLATES / "fleet.js").read_text()
    page = env.get_template("report.html").stream(
        summary=summary,
        overview=totals,
        faults=faults,
        open_faults=[each for each in faults if each.is_open],
        waived=[each for each in faults if each.is_open and runs.policy.covers(each)],
        what_closes=what_closes,
        slowest=slowest.tables(),
        pictures=list(pictures),
        today=time.strftime("%Y-%m-%d %H:%M", time.gmtime()),
        site_criteria=overview.site_criteria(runs.project.settings),
        link_criteria=overview.link_criteria(),
        like=like_nodes,
        runs=sections,
        opened=[Markup(zlib.decompress(sections[index].packed).decode()) for index in gravest[:_OPEN_RUNS]],
        fleet=len(sections) > _OPEN_RUNS,
        packed=(base64.b64encode(run.packed).decode() for run in sections),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with fs.delivering(path) as scratch:
        page.dump(str(scratch), encoding="utf-8", errors="backslashreplace")
    return summary


def write_report(runs: Runs, records: Iterable[Record], past: _Past, faults: Sequence[Fault] = ()) -> Summary:
    return write(runs.project.outputs / _NAME, runs, records, past, faults)


def write_fleet_report(status: FleetStatus, form: str = "text") -> Summary:
    """Of each node's latest run of each check. Those records are also printed, if `form` is JSON or CSV."""
    project = status.runs.project
    status.name_left_out()
    unreadable = list(status.unreadable())
    if not (status.keys or unreadable):
        raise Error(
            f"{project.shown(project.runs)}/ holds no run to report.",
            "Measure first with `doit` or `doit fleet`, or name logs: `doit report FILE...`.",
        )
    records = emitting(chain(status.records(), unreadable), form)
    return write_report(status.runs, records, status.past, status.ledger.list_all())


def announce(project: Project, report: Summary, shown: Summary | None = None) -> None:
    """Says that the report was written. `shown` is the summary that has just been printed."""
    line = f"Wrote {project.shown(project.outputs / _NAME)}."
    if not shown:
        line += f" Verdict: {report.outcome}"
    elif report.outcome != shown.outcome:
        line += f" With the stored runs of all nodes and checks: {report.outcome}"
    console.say(line)
