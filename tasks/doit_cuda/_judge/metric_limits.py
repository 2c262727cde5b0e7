"""Holds each metric against its own limits."""

from collections.abc import Iterator
from itertools import groupby

from .._model import kinds
from .._model.finding import Finding
from .._model.observation import Metrics


def findings(metrics: Metrics) -> Iterator[Finding]:
    """If the program did not end well, only the errors that it counted can fail it."""
    if metrics.mishap:
        text = f"{metrics.benchmark} could not be judged: {metrics.mishap.rstrip('.')}."
        yield Finding("unknown", [], text, kinds.BENCHMARK_ERROR)
    else:
        for name, why in metrics.unread.items():
            yield Finding("unknown", [], f"{name} was not measured: {why}.", "not measured")
    for test, group in groupby(metrics.measurements, lambda each: each.test):
        values = list(group)
        worst = max(values, key=lambda each: each.excess)
        counts_errors = worst.most == 0 and worst.value > 0
        if not worst.excess or (metrics.mishap and not counts_errors):
            continue
        shown = f"{worst.value:.10g} {'' if worst.unit == test else worst.unit}".strip()
        text = f"{test} is {shown}, and must be {worst.limits}"
        if len(values) > 1:
            beyond = sum(each.excess > 0 for each in values)
            text += f" (match {worst.column}; {beyond} of {len(values)} are beyond the limit)"
        kind = kinds.ERRORS_COUNTED if counts_errors else f"{test} beyond its limit"
        yield Finding("fail", [], f"{text}.", kind, seen_in=[test], value=worst.value)
