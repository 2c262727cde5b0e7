"""Shows records, and turns their verdicts into an exit code."""

import json
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from .._core import console, node_sets
from .._core.errors import UNHEALTHY, UNKNOWN
from .._evidence.runs import Runs
from .._model.finding import Finding
from .._model.record import Record
from . import csv_rows, terminal


def exit_code(verdict: str) -> int:
    return {"fail": UNHEALTHY, "unknown": UNKNOWN}.get(verdict, 0)


def _ascii_json(record: Record) -> str:
    """An output that is not UTF-8 would get Python's escapes, which are no JSON."""
    line = record.to_json()
    return line if line.isascii() else json.dumps(json.loads(line), separators=(",", ":"))


def emitting(records: Iterable[Record], form: str) -> Iterator[Record]:
    """Prints each record as format= asks, or nothing for text, and passes the record on."""
    for record in records:
        if form == "json":
            console.emit(_ascii_json(record))
        elif form == "csv":
            console.emit(csv_rows.rows(record), csv_rows.HEADING)
        yield record


def show(
    runs: Runs,
    records: Iterable[Record],
    *,
    brief: bool = False,
    silent: bool = False,
    is_one_check: bool = False,
    join_names: terminal.JoinNames = node_sets.fold,
) -> terminal.Summary:
    """With `brief`, only nodes that did not pass get lines; with `silent`, none does.

    With `is_one_check`, the records are parts of one check of each node, and share its verdict.
    """
    summary, shown = terminal.Summary(join_names), _Shown(runs)
    for record in emitting(records, runs.project.settings.format):
        summary.add(record)
        if silent or record.replaced_by:
            continue
        new = shown.take_new(record, brief=brief) if is_one_check else record
        if not brief:
            console.say(terminal.describe(new, is_part=is_one_check))
        elif new.problems or (record.own_verdict != "pass" and not is_one_check):
            console.say(terminal.describe_briefly(new))
    if brief or (summary.runs > 1 and not silent):
        console.say(f"\n{summary}")
    return summary


class _Shown:
    """What the earlier parts of one check have said."""

    def __init__(self, runs: Runs) -> None:
        self._opened_by = runs.ledger.opened_by
        self._faults: set[str] = set()
        #: Nodes and messages.
        self._messages: set[tuple[str, str]] = set()

    def take_new(self, record: Record, *, brief: bool) -> Record:
        """Leaves out the faults that were shown.

        With `brief`, it also leaves out the findings that were shown, and a fault whose own check is yet to come.
        """

        def is_new(finding: Finding) -> bool:
            opener = self._opened_by.get((record.node, finding.kind), record.check)
            is_due = not finding.fault or opener == record.check
            return is_due and (record.node, finding.message) not in self._messages

        findings = [each for each in record.findings if each.fault not in self._faults]
        self._faults.update(each.fault for each in record.findings if each.fault)
        if brief:
            findings = list(filter(is_new, findings))
            if any(each.is_problem for each in findings):  # or else nothing is shown
                self._messages.update((record.node, each.message) for each in findings)
        return replace(record, findings=findings)
