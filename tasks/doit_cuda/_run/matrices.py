"""Reads what nvbandwidth or the probe printed in a live run, and has its links judged."""

from __future__ import annotations

from collections.abc import Mapping

from .._core.process import Cut
from .._judge.verdict import judge
from .._model.output import Output
from .._model.record import Record
from .._project.benchmark import Benchmark
from .._readers.nvbandwidth_text import errors_in
from .._readers.parse import parse_decoded
from .attempt import Run


def read(benchmark: Benchmark, run: Run, floors: Mapping[str, float]) -> Record:
    result = run.result
    text = (result.stdout[: 1 << 16] if result.cut is Cut.FLOOD else result.stdout).decode(errors="replace")
    outputs = parse_decoded(text)
    output = outputs[-1] if outputs else Output(benchmark.title)
    output.errors += errors_in(result.stderr[-65536:].decode(errors="replace"))
    output.unfinished = False  # how the process ended says more
    if (mishap := run.mishap()) and (result.cut or result.code < 0 or not output.errors):
        output.errors.append(mishap)
    if not (outputs or output.errors):
        output.errors.append("nothing that looks like its output")
    if "\N{REPLACEMENT CHARACTER}" in text:
        output.damage.append("the output holds bytes that are not UTF-8")
    return judge(output, run.machine, floors, () if mishap else benchmark.tests)
