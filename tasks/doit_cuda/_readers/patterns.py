"""Reads the output of a user's benchmark with the patterns of its metrics."""

import math
import re
from collections.abc import Mapping
from itertools import islice

from .._model.measurement import Measurement
from .._model.observation import Metrics, Observation
from .._project.benchmark import Benchmark, Metric
from . import pasted

MOST_MATCHES = 10_000


class _Unreadable(Exception):
    pass


def read(benchmark: Benchmark, text: str, floors: Mapping[str, float]) -> Metrics:
    """A floor that has a metric's name takes the place of that metric's own limit."""
    found = Metrics(benchmark.name)
    text = pasted.as_shown(text)
    for name, declared in (benchmark.metrics or {}).items():
        metric = declared.with_floor(floors.get(name))
        try:
            values = _values(metric, text)
        except _Unreadable as problem:
            found.unread[name] = str(problem)
            continue
        found.measurements += [
            Measurement(
                name, 0, column, value, metric.unit, better=metric.direction, least=metric.least, most=metric.most
            )
            for column, value in enumerate(values)
        ]
    return found


def read_saved(benchmark: Benchmark, text: str, floors: Mapping[str, float]) -> list[Observation]:
    """Splits a saved log by host, unless the patterns then read no host's lines: they may need those prefixes."""
    from . import hosts  # loads a reader, and a live run needs none

    parts = hosts.split_any_output(pasted.as_shown(text))
    results = {host: read(benchmark, own, floors) for host, own in parts.items()}
    if all(each.unread for each in results.values()):
        results = {"": read(benchmark, text, floors)}
    return [Observation(each, host=host) for host, each in results.items()]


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
        raise _Unreadable(
            f"its pattern matches more than {MOST_MATCHES} times; narrow the pattern, or give the metric an `after` key"
        )
    return [_number(found[1] or "") for found in matches]


def _number(word: str) -> float:
    try:
        if math.isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    raise _Unreadable(f"its pattern gave {word[:40]!r}, which is not a plain number such as 1234.5")
