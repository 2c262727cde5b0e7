"""The report's charts, as SVG with axes: a node's trend, and a fleet's distribution."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from markupsafe import Markup, escape

from .._model.finding import RANK

_WIDTH, _HEIGHT = 364, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 350, 10, 126
_BINS = 32
#: An axis reaches down at least to this share of the best figure: noise looks flat, and a decline of 19% does not.
_DEPTH = 0.75


class Point(NamedTuple):
    #: A time or a node.
    label: str
    value: float
    verdict: str


class _Axis(NamedTuple):
    low: float
    high: float
    ticks: list[float]

    def scale_to(self, start: float, end: float) -> Callable[[float], float]:
        return lambda value: round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


def _axis(low: float, high: float, least_step: float = 0) -> _Axis:
    """With round ticks. A user's metric may be any finite number."""
    low, high = (min(max(each, -1e300), 1e300) for each in (low, high))
    smallest = max(least_step, abs(high) * 1e-9, 1e-300)
    rough = max((high - low) / 4, smallest) if high > low else max(abs(high), 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= rough)
    first = math.floor(low / step)
    ticks = [step * number for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
    return _Axis(ticks[0], ticks[-1], ticks)


def _axis_of(points: Sequence[Point]) -> _Axis:
    values = [point.value for point in points]
    return _axis(min(*values, _DEPTH * max(values)), max(values))


def _grid_lines(axis: _Axis) -> list[str]:
    y = axis.scale_to(_BOTTOM, _TOP)
    lines = [f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y(tick)}" y2="{y(tick)}"/>' for tick in axis.ticks]
    return lines + [_text(_LEFT - 6, y(tick) + 4, f"{tick:g}", "end") for tick in axis.ticks]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(label: str, parts: list[str]) -> Markup:
    size = f'width="{_WIDTH}" height="{_HEIGHT}"'
    return Markup(f'<svg {size} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>')


def trend(test: str, points: Sequence[Point]) -> Markup:
    """The points are oldest first, and labelled with their times."""
    axis = _axis_of(points)
    moments = [datetime.fromisoformat(point.label.removesuffix("Z")) for point in points]
    span = (moments[-1] - moments[0]).total_seconds()
    x, y = _Axis(0, span or 1, []).scale_to(_LEFT + 6, _RIGHT - 6), axis.scale_to(_BOTTOM, _TOP)
    places = [(x((at - moments[0]).total_seconds()), y(each.value)) for at, each in zip(moments, points, strict=True)]
    parts = [*_grid_lines(axis), f'<polyline points="{" ".join(f"{a},{b}" for a, b in places)}"/>']
    for (a, b), point in zip(places, points, strict=True):
        # A long history has dots only where there is something to see.
        if len(points) <= 12 or point.verdict != "pass" or point is points[-1]:
            title = f"<title>{escape(point.label)}: {point.value:.4g}, {point.verdict}</title>"
            parts.append(f'<circle cx="{a}" cy="{b}" r="3" class="{point.verdict}">{title}</circle>')
    form = "%Y-%m-%d" if span > 3 * 86400 else "%Y-%m-%d %H:%M"
    parts.append(_text(_LEFT, _BOTTOM + 17, moments[0].strftime(form), "start"))
    parts.append(_text(_RIGHT, _BOTTOM + 17, moments[-1].strftime(form), "end"))
    return _svg(f"Trend of {test}", parts)


def distribution(test: str, points: Sequence[Point]) -> Markup:
    """How many nodes get each figure. A bar of one node is still tall enough to be seen."""
    axis = _axis_of(points)
    size = (axis.high - axis.low) / _BINS
    bins: dict[int, list[Point]] = {}
    for point in points:
        number = int((point.value - axis.low) / size)
        bins.setdefault(min(max(number, 0), _BINS - 1), []).append(point)
    counts = _axis(0, max(map(len, bins.values())), least_step=1)
    x, y = axis.scale_to(_LEFT, _RIGHT), counts.scale_to(_BOTTOM, _TOP)
    parts = [*_grid_lines(counts), *(_text(x(tick), _BOTTOM + 17, f"{tick:g}") for tick in axis.ticks)]
    for number, members in bins.items():
        top = float(_BOTTOM)
        verdicts = Counter(point.verdict for point in members)
        for verdict in sorted(verdicts, key=lambda each: -RANK[each]):
            height = max(_BOTTOM - y(verdicts[verdict]), 6)
            top -= height
            names = ", ".join([point.label for point in members if point.verdict == verdict][:8])
            parts.append(
                f'<rect x="{x(axis.low + number * size)}" y="{top:.1f}" width="{(_RIGHT - _LEFT) / _BINS - 1:.1f}" '
                f'height="{height:.1f}" class="{verdict}"><title>{verdicts[verdict]}: {escape(names)}</title></rect>'
            )
    return _svg(f"Distribution of {test}", parts)
