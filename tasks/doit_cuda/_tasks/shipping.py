"""The commands for a fleet: bundle and fleet."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _lazy
from .._core import console
from .._core.errors import Error
from .._run.flow import Flow
from .._run.passes import FLEET, Passes
from .build_commands import announce
from .session import Session

if TYPE_CHECKING:
    from .._evidence.fleet_status import Held
    from .._evidence.runs import Store


def _note_fallback(session: Session) -> None:
    if session.plan.own and not session.suite.chosen:
        console.warn("note: this project declares no benchmark, so this takes doit-cuda's own and none of its recipes.")


def bundle_gate(session: Session) -> list[Path]:
    _note_fallback(session)
    plan = session.plan
    recipes = dict.fromkeys(benchmark.recipe for benchmark in session.suite.for_bundle)
    return [plan.build(recipe, plan.requested_cuda).stamp("build") for recipe in recipes if recipe]


def bundle(session: Session) -> None:
    _lazy.bundle.pack(session.plan, session.suite.for_bundle, session.project.bundle)
    announce(session, session.project.bundle)


def fleet_gate(session: Session) -> list[Path]:
    session.suite.check_floors()
    settings = session.project.settings
    _lazy.nodes.fleet(settings)
    if session.suite.own and not settings.benchmark:
        console.warn("note: this runs the project's own benchmarks; benchmark=nvbandwidth checks the links.")
    if settings.bundle:
        _note_fallback(session)
    return [] if settings.bundle else [session.project.bundle]


def fleet(session: Session) -> int:
    project, benchmarks = session.project, session.suite.for_fleet
    settings = project.settings
    nodes = _lazy.nodes.fleet(settings)
    content = _lazy.bundle.read(project, project.root / (settings.bundle or project.bundle), benchmarks)
    store = _lazy.store.Store(project)
    flows = [Flow(project, each, _lazy.remote.Remote(settings, nodes, content, each), store) for each in benchmarks]
    records = chain.from_iterable(flow.run(force=session.always) for flow in flows)
    code = _lazy.publish.show(session.suite, records, brief=True)
    _show_whole_picture(session, store, {key: runs for flow in flows for key, runs in flow.ledger.held().items()})
    return store.close(code)


def _show_whole_picture(session: Session, store: Store, held: Held) -> None:
    """The report and Prometheus speak of every node, and not only of those that were just asked."""
    picture = _lazy.picture.Picture(store, held)
    gauges = _lazy.publish.gauges(session.suite)
    for record in chain(picture.records(revising=True), picture.unreadable()):
        gauges.add(record)
    _lazy.publish.export(session.suite, gauges, store)
    with store.trying():
        _lazy.reading.report_on(session.project, picture)


def fleet_never_started(session: Session) -> None:
    """Tells the monitor, which would go on showing the last pass."""
    project = session.project
    store, records = _lazy.store.Store(project), []
    reason = session.first_error.args[0] if session.first_error else "a task before it failed."
    with suppress(Error, OSError):  # the error that led here matters more
        for benchmark in session.suite.for_fleet:
            passes = Passes(project, benchmark, FLEET, None)
            for node in _lazy.nodes.fleet(project.settings).nodes:
                passes.forget(node)
                records.append(_lazy.ledger.could_not_run(store, benchmark, node, f"The run did not start: {reason}"))
        _show_whole_picture(session, store, {(each.node, each.check): [each].copy for each in records})
        store.index.close()
