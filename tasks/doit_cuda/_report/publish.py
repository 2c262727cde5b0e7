"""Shows records, and turns their verdicts into an exit code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import TYPE_CHECKING

from .. import _lazy
from .._core import console
from .._core.errors import UNKNOWN, from_os_error
from .._model.record import Record, exit_code
from .._run.suite import Suite
from . import csv_rows, terminal
from .prometheus import Gauges

if TYPE_CHECKING:
    from .._evidence.runs import Store


def publish(
    suite: Suite, records: Iterable[Record], *, brief: bool = False, silent: bool = False, store: Store | None = None
) -> int:
    """Shows and exports them. A `store` is told if the export fails, and has the last word on the exit code."""
    series = gauges(suite)

    def noted() -> Iterator[Record]:
        for record in records:
            if suite.project.settings.prometheus and not record.replaced_by:
                series.add(record)
            yield record

    code = show(suite, noted(), brief=brief, silent=silent)
    try:
        export(suite, series, store)
    except OSError as error:
        console.warn(f"error: the verdict stands, but it was not exported: {from_os_error(error)}")
        return code or UNKNOWN
    return code


def show(suite: Suite, records: Iterable[Record], *, brief: bool = False, silent: bool = False) -> int:
    """With `brief`, only the nodes that did not pass get lines of their own."""
    form, summary = suite.project.settings.format, terminal.Summary()
    for record in records:
        summary.add(record)
        if form == "json":
            console.emit(record.to_json())
        elif form == "csv":
            console.emit(csv_rows.rows(record), csv_rows.HEADING)
        if not (silent or record.replaced_by or (brief and record.verdict == "pass")):
            console.say(terminal.describe(record, table=not brief))
    if brief or summary.verdicts.total() > 1:
        console.say(f"\n{summary}")
    return exit_code(summary.verdict)


def gauges(suite: Suite) -> Gauges:
    return Gauges([benchmark.name for benchmark in suite.own])


def export(suite: Suite, series: Gauges, store: Store | None) -> None:
    if not (name := suite.project.settings.prometheus):
        return
    path = suite.project.root / name
    with store.trying() if store else nullcontext():
        if rest := series.rest_of_fleet(path):
            picture = _lazy.picture.Picture(store or _lazy.store.Store(suite.project))
            series.keep(rest, chain(picture.records(), picture.unreadable()))
        series.write(path)
