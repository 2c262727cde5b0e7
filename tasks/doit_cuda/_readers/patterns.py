"""Reads a user's benchmark with the patterns of its metrics, and holds each value against its limits."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import islice

from .._judge import health
from .._judge.floors import for_model
from .._model.record import ERRORS_COUNTED, Finding, Measurement, Record
from .._project.benchmark import Benchmark, Metric
from .._run.attempt import Run
from . import pasted

MOST_MATCHES = 10_000


class _Unreadable(Exception):
    pass


def read(benchmark: Benchmark, run: Run, floors: Mapping[str, float]) -> Record:
    streams = [stream.decode(errors="replace") for stream in (run.result.stdout, run.result.stderr)]
    if run.result.cut or run.result.code < 0:  # the last line may end in half a number
        streams = [stream[: max(stream.rfind("\n"), stream.rfind("\r")) + 1] for stream in streams]
    own_floors = for_model(floors, run.machine.gpus[0].name if run.machine.gpus else "")
    record = from_text(benchmark, "\n".join(streams), own_floors, run.mishap())
    record.gpus = list(run.machine.gpus)
    for gpu in record.gpus:
        if gpu.users:
            record.add(Finding("note", [gpu.index], f"{gpu} was also in use by {gpu.users}.", "GPU shared"))
    record.add(*health.findings(run.machine, record.gpus, of_the_run=True))
    return record


def from_text(benchmark: Benchmark, text: str, floors: Mapping[str, float], mishap: str = "") -> Record:
    """`mishap` is how the program ended, if badly. Only the errors that it counted can then fail it."""
    record = Record(verdict="pass", benchmark=benchmark.name)
    text = pasted.as_shown(text)
    if mishap:
        record.add(Finding("unknown", [], f"{benchmark.name} did not finish: {mishap.rstrip('.')}.", "benchmark error"))
    for name, metric in (benchmark.metrics or {}).items():
        metric = metric.with_floor(floors.get(name))
        try:
            values = _values(metric, text)
        except _Unreadable as problem:
            if not mishap:
                record.add(Finding("unknown", [], f"{name} was not measured: {problem}.", "not measured"))
            continue
        found = [
            Measurement(name, 0, column, value, metric.unit, None, metric.direction, metric.least, metric.most)
            for column, value in enumerate(values)
        ]
        record.measurements += found
        if (finding := _beyond_limits(found)) and (finding.kind == ERRORS_COUNTED or not mishap):
            record.add(finding)
    record.checks = ["metrics"] if record.measurements else []
    return record


def _values(metric: Metric, text: str) -> list[float]:
    if metric.after:
        start = max((found.end() for found in re.finditer(metric.after, text, re.M)), default=None)
        if start is None:
            raise _Unreadable(f"nothing in the output matches after = '{metric.after}'")
        text = text[start:]
    matches = list(islice(re.finditer(metric.pattern, text, re.M), MOST_MATCHES + 1))
    if not matches:
        raise _Unreadable(f"nothing in the output matches '{metric.pattern}'")
    if len(matches) > MOST_MATCHES:
        raise _Unreadable(f"its pattern matches more than {MOST_MATCHES} times; narrow it, or add after")
    return [_number(found[1] or "") for found in matches]


def _number(word: str) -> float:
    try:
        if math.isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    raise _Unreadable(f"its pattern gave {word[:40]!r}, which is not a plain number such as 1234.5")


def _beyond_limits(found: list[Measurement]) -> Finding | None:
    if not (beyond := [each for each in found if each.excess]):
        return None
    worst = max(beyond, key=lambda each: each.excess)
    value = f"{worst.value:.10g} {worst.unit}".strip()
    which = f" (match {worst.column}; {len(beyond)} of {len(found)} are beyond the limit)" if len(found) > 1 else ""
    counts_errors = worst.most == 0 and worst.value > 0
    kind = ERRORS_COUNTED if counts_errors else f"{worst.test} beyond its limit"
    return Finding("fail", [], f"{worst.test} is {value}, and must be {worst.limits}{which}.", kind)
