"""The commands that read saved runs: judge, compare and report."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable

from .. import _console, _lazy
from .._check import saved
from .._errors import UNKNOWN, Error, UsageError, nearest
from .._judge import floors, models
from .._judge.compare import Side, changes
from .._measure.record import Record, exit_code
from .._project import Project
from .._show import terminal
from .._show.publish import publish
from .session import Session

_FULL_TABLES = 10


def _paths(session: Session) -> list[str]:
    arguments = [argument for argument in session.arguments if argument != "--"]
    for argument in arguments:
        if argument.startswith("-") and argument != "-" and not os.path.exists(session.path(argument)):
            raise UsageError(f"unknown option {argument}.", "Settings are written name=value, such as format=json.")
    return ["/dev/stdin" if argument == "-" else session.path(argument) for argument in arguments]


def _rules(session: Session) -> saved.Rules:
    settings = session.project.settings
    own = [each for each in session.suite.own if each.name in settings.benchmark]
    if own and len(settings.benchmark) > 1:
        raise UsageError("benchmark= names several, but a log is read with the patterns of one.", "Name just that one.")
    if settings.model and not models.lookup(settings.model).name:
        known = (row["model"].lower() for row in models.table())
        advice = nearest(settings.model, known, "Give the name that `nvidia-smi -L` prints, such as model='NVIDIA L4'.")
        raise UsageError(f"model={settings.model} is not a GPU model that doit-cuda knows.", advice)
    return saved.Rules(settings.floors or {}, own[0] if own else None, settings.model or "")


def _checked(session: Session, records: Iterable[Record]) -> Iterable[Record]:
    """A floor may be for a test that is newer than our table, if a log has it. To know that, they are read first."""
    if not session.suite.unknown_floors():
        return records
    records = list(records)
    session.suite.check_floors(
        {name for record in records for each in record.measurements for name in floors.names(each)}
    )
    return records


def judge(session: Session) -> int:
    if not (paths := _paths(session)):
        raise UsageError("doit judge needs something to judge.", "Run `doit judge FILE...`, or name a folder of logs.")
    brief = len(paths) > _FULL_TABLES or any(map(os.path.isdir, paths))
    return publish(session.suite, _checked(session, saved.judged(paths, _rules(session))), brief=brief)


def compare(session: Session) -> int:
    if len(paths := _paths(session)) != 2:
        raise UsageError("doit compare takes two runs, or two folders of runs.", "Run `doit compare OLD NEW`.")
    old, new = (Side(_checked(session, saved.read([path], _rules(session)))) for path in paths)
    for problem in (*old.problems, *new.problems):
        _console.warn(f"left out {problem}")
    for path, side in zip(paths, (old, new), strict=True):
        if not side.values:
            raise Error(f"{path} holds no measurement that can be compared.")
    if old.drivers != new.drivers:
        _console.say(f"Driver: {', '.join(sorted(old.drivers))} -> {', '.join(sorted(new.drivers))}")
    _console.say(f"Verdict: {old.verdict} -> {new.verdict}")
    outcomes: Counter[str] = Counter()
    for change in changes(old, new):
        outcomes[change.outcome] += 1
        if session.project.settings.format == "json":
            _console.emit(json.dumps(change._asdict()))
        if change.outcome != "same":
            _console.say(terminal.change(change, with_host=len(old.values) + len(new.values) > 2))
    same = outcomes.pop("same", 0)
    changed = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "No change"
    _console.say(f"{changed}; {same} within noise.")
    return 0 if same or outcomes["better"] or outcomes["worse"] or outcomes["changed"] else UNKNOWN


def write_report(project: Project, records: Iterable[Record] | None) -> int:
    """With no `records`, it shows each node's latest run of each kind."""
    html = _lazy.html
    trend, latest = html.Trend(), {}
    runs = project.outputs / "runs"
    for path in saved.files_in(str(runs)):
        for record in saved.read([path]):
            trend.add(record)
            if record.time:
                latest[record.node, record.benchmark, record.settings.get("device")] = path
    if records is None:
        if not latest:
            raise Error(
                "Outputs/runs/ holds no run to report.",
                "Run `doit run_bandwidth` first, or name logs: `doit report FILE...`.",
            )
        rules = saved.Rules(project.settings.floors or {})
        records = saved.as_fleet(saved.read((latest[key] for key in sorted(latest, key=str)), rules))
    summary = html.write(project.outputs / "report.html", records, trend)
    _console.say(f"Wrote Outputs/report.html. Verdict: {summary.verdict} ({summary.counts()})")
    return exit_code(summary.verdict)


def report(session: Session) -> int:
    if paths := _paths(session):
        return write_report(session.project, _checked(session, saved.judged(paths, _rules(session))))
    session.suite.check_floors()
    return write_report(session.project, None)
