"""The commands that read saved runs: judge, compare, report and evidence."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from .._core import console
from .._core.errors import UNKNOWN, Error, UsageError, from_os_error, nearest
from .session import Session

if TYPE_CHECKING:
    from .._evidence.review import Review
    from .._evidence.runs import Runs
    from .._model.record import Record

#: With more files than this, only the nodes that did not pass are shown.
_MOST_FILES_SHOWN_IN_FULL = 10


def _read_paths(session: Session) -> list[str]:
    """Returns the files and folders that the command line names."""
    arguments = [argument for argument in session.arguments if argument != "--"]
    dashed = [argument for argument in arguments if argument.startswith("-") and argument != "-"]
    options = [argument for argument in dashed if not os.path.exists(session.path(argument))]
    if options:
        raise UsageError(f"unknown option {options[0]}.", "Settings are written name=value, such as format=json.")
    return ["/dev/stdin" if argument == "-" else session.path(argument) for argument in arguments]


def _review_logs(session: Session, runs: Runs, paths: list[str]) -> Review:
    from .._evidence.review import Review
    from .._evidence.saved import LogOptions
    from .._judge import gpu_models

    settings = session.project.settings
    own = [each for each in session.suite.own if each.name in settings.benchmark]
    if own and len(settings.benchmark) > 1:
        raise UsageError(
            "benchmark= names several benchmarks, but a log is read with the patterns of one.",
            "Name only the benchmark that wrote the log.",
        )
    if settings.model and not gpu_models.lookup(settings.model).name:
        known = (row["model"].lower() for row in gpu_models.table())
        advice = nearest(settings.model, known, "Give the name that `nvidia-smi -L` prints, such as model='NVIDIA L4'.")
        raise UsageError(f"model={settings.model} is not a GPU model that doit-cuda knows.", advice)
    options = LogOptions(own[0] if own else None, settings.floors or {}, settings.model or "")
    return Review(paths, options, runs)


def _check_floors(session: Session, records: Iterable[Record]) -> Iterable[Record]:
    """Returns the records, once every name in floors= is known.

    A floor may name a test that is newer than our table if a log has that test. Only then are all logs read first.
    """
    from .._judge import floors

    if not session.suite.unknown_floors():
        return records
    records = list(records)
    measured = {name for record in records for cell in record.measurements for name in floors.names(cell)}
    session.suite.check_floors(measured)
    return records


def judge(session: Session) -> int:
    from .._evidence.runs import Runs
    from .._report import publish
    from .._report.exporter import Exporter

    paths = _read_paths(session)
    if not paths:
        raise UsageError("doit judge needs something to judge.", "Run `doit judge FILE...`, or name a folder of logs.")
    runs = Runs(session.project)
    exporter = Exporter(runs, session.suite.own_names, is_live=False)
    brief = len(paths) > _MOST_FILES_SHOWN_IN_FULL or any(map(os.path.isdir, paths))
    records = _check_floors(session, _review_logs(session, runs, paths))
    code = publish.exit_code(publish.show(runs, exporter.collect(records), brief=brief).verdict)
    try:
        exporter.write()
    except OSError as error:
        console.warn(f"error: the verdict stands, but it was not exported: {from_os_error(error)}")
        return code or UNKNOWN
    return code


def compare(session: Session) -> int:
    from .._evidence.runs import Runs
    from .._report import comparison
    from .._report.changes import Side

    paths = _read_paths(session)
    if len(paths) != 2:
        raise UsageError("doit compare takes two runs, or two folders of runs.", "Run `doit compare OLD NEW`.")
    runs = Runs(session.project)
    old, new = (Side(_check_floors(session, _review_logs(session, runs, [path]))) for path in paths)
    for problem in (*old.problems, *new.problems):
        console.warn(f"left out {problem}")
    empty = [path for path, side in zip(paths, (old, new), strict=True) if not side.values]
    if empty:
        raise Error(f"{empty[0]} holds no measurement that can be compared.")
    return comparison.show(old, new, session.project.settings.format)


def report(session: Session) -> int:
    from .._evidence.fleet_status import FleetStatus
    from .._evidence.runs import Runs
    from .._report import html
    from .._report.publish import emitting, exit_code

    project = session.project
    runs = Runs(project)
    with closing(runs.index) as index:
        paths = _read_paths(session)
        if paths:
            review = _review_logs(session, runs, paths)
            records = emitting(_check_floors(session, review), project.settings.format)
            summary = html.write_report(runs, records, lambda key: review.pasts.get(key) or index.past(key))
        else:
            session.suite.check_floors()
            summary = html.write_fleet_report(FleetStatus(runs), project.settings.format)
    html.announce(project, summary)
    return exit_code(summary.verdict)


def evidence(session: Session) -> None:
    from .._evidence.fleet_status import FleetStatus
    from .._evidence.runs import Runs
    from .._report import vendor_archive

    status = FleetStatus(Runs(session.project))
    with closing(status.index):
        vendor_archive.write_all(session.project, status)
