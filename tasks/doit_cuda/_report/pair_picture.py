"""The tests between nodes as a picture: the nodes on a circle, and a line for each pair."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .._model.finding import RANK
from .._model.pair import Outcome, Pair
from .._model.record import Record

_RADIUS = 200
#: With more nodes, only those in trouble get a name, or their pairs a line.
_MOST_NAMES, _MOST_NODES_WITH_ALL_LINES = 64, 512
_TONES = {Outcome.OK: "pass", Outcome.SLOW: "warn", Outcome.DEAD: "fail", Outcome.WRONG_DATA: "fail"}


class Dot(NamedTuple):
    node: str
    verdict: str
    #: Clockwise from the right.
    degrees: float
    is_named: bool


class Line(NamedTuple):
    path: str
    tone: str
    title: str


class Picture(NamedTuple):
    check: str
    dots: list[Dot]
    lines: list[Line]
    has_all_lines: bool


def _tone(pair: Pair) -> str:
    return _TONES.get(pair.outcome, "unknown")


def _in_order_of_numbers(node: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", node)]


class PairPictures:
    def __init__(self) -> None:
        #: By check: each node's verdict, and the worst test of each two nodes.
        self._verdicts: dict[str, dict[str, str]] = defaultdict(dict)
        self._worst: dict[str, dict[frozenset[str], Pair]] = defaultdict(dict)

    def add(self, record: Record) -> None:
        self._verdicts[record.check][record.node] = record.verdict
        for pair in record.pairs or ():
            worst, nodes = self._worst[record.check], frozenset(end.node for end in pair.ends)
            worst[nodes] = max(worst.get(nodes, pair), pair, key=lambda each: (RANK[_tone(each)], -each.rate))

    def __iter__(self) -> Iterator[Picture]:
        for check, worst in self._worst.items():
            verdicts = self._verdicts[check]
            nodes = sorted(set(verdicts).union(*worst), key=_in_order_of_numbers)
            angles = {node: 360 * index / len(nodes) - 90 for index, node in enumerate(nodes)}
            dots = []
            for node in nodes:
                verdict = verdicts.get(node, "note")
                dots.append(Dot(node, verdict, angles[node], len(nodes) <= _MOST_NAMES or RANK[verdict] > 0))
            has_all_lines = len(nodes) <= _MOST_NODES_WITH_ALL_LINES
            pairs = sorted(worst.values(), key=lambda pair: RANK[_tone(pair)])  # the gravest lie on top
            lines = [_make_line(pair, angles) for pair in pairs if has_all_lines or pair.outcome is not Outcome.OK]
            yield Picture(check, dots, lines, has_all_lines)


def _make_line(pair: Pair, angles: dict[str, float]) -> Line:
    """It bends toward the centre, so that a line between neighbours can be seen."""
    radians = [math.radians(angles[end.node]) for end in pair.ends]
    (x1, y1), (x2, y2) = ((_RADIUS * math.cos(each), _RADIUS * math.sin(each)) for each in radians)
    path = f"M{x1:.1f} {y1:.1f}Q{(x1 + x2) / 3:.1f} {(y1 + y2) / 3:.1f} {x2:.1f} {y2:.1f}"
    what = f"{pair.forth:.3g} GB/s" if pair.has_rates else pair.outcome.value
    if pair.has_rates and pair.back != pair.forth:  # a log of nccl-tests has one figure for both ways
        what += f" there, {pair.back:.3g} back"
    gpu = "" if pair.first.gpu is None else f", GPU {pair.first.gpu}"
    return Line(path, _tone(pair), f"{pair.first.node} and {pair.second.node}{gpu}: {what}")
