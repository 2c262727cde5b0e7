"""Holds each metric against its own limits."""

from collections.abc import Iterator
from itertools import groupby

from .._model import kinds
from .._model.finding import Finding
from .._model.measurement import Measurement
from .._model.observation import Metrics


def findings(metrics: Metrics) -> Iterator[Finding]:
    """If the program did not end well, only the errors that it counted can fail it."""
    if metrics.mishap:
        text = f"{metrics.benchmark} did not finish: {metrics.mishap.rstrip('.')}."
        yield Finding("unknown", [], text, kinds.BENCHMARK_ERROR)
    else:
        for name, why in metrics.unread.items():
            yield Finding("unknown", [], f"{name} was not measured: {why}.", "not measured")
    for _, values in groupby(metrics.measurements, lambda each: each.test):
        finding = _beyond_limits(list(values))
        if finding and (finding.kind == kinds.ERRORS_COUNTED or not metrics.mishap):
            yield finding


def _beyond_limits(values: list[Measurement]) -> Finding | None:
    beyond = [each for each in values if each.excess]
    if not beyond:
        return None
    worst = max(beyond, key=lambda each: each.excess)
    shown = f"{worst.value:.10g} {worst.unit}".strip()
    which = f" (match {worst.column}; {len(beyond)} of {len(values)} are beyond the limit)" if len(values) > 1 else ""
    counts_errors = worst.most == 0 and worst.value > 0
    kind = kinds.ERRORS_COUNTED if counts_errors else f"{worst.test} beyond its limit"
    text = f"{worst.test} is {shown}, and must be {worst.limits}{which}."
    return Finding("fail", [], text, kind, seen_in=[worst.test], value=worst.value)
