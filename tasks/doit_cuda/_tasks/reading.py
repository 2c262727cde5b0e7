"""The commands that read saved runs: judge, compare, report and evidence."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from itertools import chain

from .. import _lazy
from .._core import console
from .._core.errors import UNKNOWN, Error, UsageError, nearest
from .._evidence import listing, saved
from .._evidence.fleet_status import Picture
from .._evidence.review import Review
from .._evidence.runs import Store
from .._judge import floors, gpu_models
from .._judge.past import Entry, Key
from .._judge.policy import Policy
from .._model.record import Record, exit_code
from .._project.project import Project
from .._report import csv_rows, terminal
from .._report.changes import Side, changes
from .._report.fleet_changes import differences
from .._report.publish import publish
from .session import Session

_FULL_TABLES = 10
#: From so many nodes on, `compare` gives a summary.
_FLEET = 3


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
    if settings.model and not gpu_models.lookup(settings.model).name:
        known = (row["model"].lower() for row in gpu_models.table())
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
    return publish(session.suite, _checked(session, _review(session, paths)), brief=brief)


def _review(session: Session, paths: list[str]) -> Review:
    return Review(paths, _rules(session), Policy(session.project.settings))


def compare(session: Session) -> int:
    if len(paths := _paths(session)) != 2:
        raise UsageError("doit compare takes two runs, or two folders of runs.", "Run `doit compare OLD NEW`.")
    old, new = (Side(_checked(session, _review(session, [path]))) for path in paths)
    for problem in (*old.problems, *new.problems):
        console.warn(f"left out {problem}")
    for path, side in zip(paths, (old, new), strict=True):
        if not side.values:
            raise Error(f"{path} holds no measurement that can be compared.")
    if old.drivers != new.drivers:
        console.say(f"Driver: {', '.join(sorted(old.drivers))} -> {', '.join(sorted(new.drivers))}")
    console.say(f"Verdict: {old.verdict} -> {new.verdict}")
    found = list(changes(old, new))
    for change in found:
        if session.project.settings.format == "json":
            console.emit(json.dumps(change._asdict()))
        elif session.project.settings.format == "csv":
            console.emit(csv_rows.lines([change]), ",".join(change._fields))
    if max(len(old.values), len(new.values)) >= _FLEET:
        lines = terminal.fleets(differences(found))
    else:
        with_host = len(old.values) + len(new.values) > 2
        lines = [terminal.change(each, with_host=with_host) for each in found if each.outcome != "same"]
    outcomes = Counter(change.outcome for change in found)
    same = outcomes.pop("same", 0)
    changed = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "No change"
    console.say("\n".join([*lines, f"{changed}; {same} within noise."]))
    return 0 if same or outcomes["better"] or outcomes["worse"] or outcomes["changed"] else UNKNOWN


def _write_report(project: Project, records: Iterable[Record], past: Callable[[Key], Sequence[Entry]]) -> int:
    summary = _lazy.html.write(path := project.outputs / "report.html", records, past, project.settings)
    console.say(f"Wrote {project.shown(path)}. Verdict: {summary.verdict} ({summary.counts()})")
    return exit_code(summary.verdict)


def report_on(project: Project, picture: Picture) -> int:
    """Each node's latest run of each check."""
    picture.name_left_out()
    unreadable = list(picture.unreadable())
    if not (picture.keys or unreadable):
        raise Error(
            f"{project.shown(project.runs)}/ holds no run to report.",
            "Run `doit run_bandwidth` first, or name logs: `doit report FILE...`.",
        )
    return _write_report(project, chain(picture.records(), unreadable), picture.index.past)


def report(session: Session) -> int:
    project = session.project
    with closing((store := Store(project)).index) as index:
        if paths := _paths(session):
            review = _review(session, paths)
            return _write_report(
                project, _checked(session, review), lambda key: review.pasts.get(key) or index.past(key)
            )
        session.suite.check_floors()
        return report_on(project, Picture(store))


def evidence(session: Session) -> None:
    project = session.project
    picture = Picture(Store(project))
    with closing(picture.index):
        by_node: dict[str, list[Key]] = defaultdict(list)
        for key in picture.keys:
            by_node[key[0]].append(key)
        wanted = _lazy.nodes.expand(project.settings.nodes) if project.settings.nodes else [os.uname().nodename]
        named = {name: _stored_names(name, by_node) for name in wanted}
        files = _lazy.evidence.files_by_host(project)
        for node in dict.fromkeys(chain.from_iterable(named.values())):
            own = {project.runs / each.file for key in by_node[node] for each in picture.index.past(key)}
            own.update(files.get(listing.in_names(node), ()))
            path, verdict = _lazy.evidence.pack(project, picture, by_node[node], sorted(own))
            console.say(f"{project.shown(path)}: {verdict}")
    if missing := [name for name, nodes in named.items() if not nodes]:
        known = f"It has runs of {_lazy.nodes.fold(by_node)}: name some with nodes=." if by_node else ""
        raise Error(
            f"{project.shown(project.runs)}/ holds no run of {_lazy.nodes.fold(missing)}.",
            known or "Measure first, with `doit run_bandwidth` or `doit fleet`.",
        )


def _stored_names(name: str, stored: Collection[str]) -> list[str]:
    """Slurm knows a node by its short name, and the node may call itself by its full one."""
    return [each for each in stored if name in (each, each.partition(".")[0]) or name.partition(".")[0] == each]
