"""Records as CSV, in which text stays text in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from .._core import console
from .._model.measurement import Measurement
from .._model.record import Record

Cell = str | float | None
#: What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_KEPT = re.compile(
    r"[\s=+\-@'\uff1d\uff0b\uff0d\uff20].*|[\d.,:/eE%\-+ ]*\d[\d.,:/eE%\-+ ]*|true|false", re.DOTALL | re.IGNORECASE
)


def lines(rows: Iterable[Iterable[Cell]]) -> str:
    """Text that a spreadsheet would not keep gets an apostrophe before it."""
    out = io.StringIO()
    for row in rows:
        csv.writer(out).writerow(
            f"'{cell}" if isinstance(cell, str) and _NOT_KEPT.fullmatch(cell) else cell for cell in row
        )
        out.seek(out.tell() - len("\r\n"))  # that ending has the writer quote a cell with either character in it
        out.truncate()
        out.write("\n")
    return out.getvalue().removesuffix("\n")


def emit(row: NamedTuple, form: str) -> None:
    """Prints the row as format= asks, or nothing for text."""
    if form == "json":
        console.emit(json.dumps(row._asdict()))
    elif form == "csv":
        console.emit(lines([row]), ",".join(row._fields))


HEADING = "host,time,benchmark,verdict,test,row,column,value,unit,ceiling,gpu,pci,serial,driver,findings,source"


def rows(record: Record) -> str:
    """A row for each measurement. A record with none still has a row, for its verdict."""
    findings = "; ".join(dict.fromkeys(each.kind for each in record.problems))
    before: list[Cell] = [record.node, record.time, record.benchmark, record.verdict]
    after: list[Cell] = [record.driver, findings, record.source]
    figures = [_figure(record, each) for each in record.measurements] or [[None] * 9]
    return lines([*before, *figure, *after] for figure in figures)


def _figure(record: Record, each: Measurement) -> list[Cell]:
    cells: list[Cell] = [each.test, each.row, each.column, each.value, each.unit, each.ceiling]
    if each.meaning.by_gpu and 0 <= each.column < len(record.gpus):
        gpu = record.gpus[each.column]
        return [*cells, gpu.name, gpu.pci, gpu.serial]
    return [*cells, None, None, None]
