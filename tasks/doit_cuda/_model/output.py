"""The matrices that one run of nvbandwidth or the probe printed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import catalogue
from .gpu import Gpu

#: None stands for N/A.
Row = list[float | None]


class Matrix(NamedTuple):
    #: What was measured, by its name in the catalogue. nvbandwidth prints this on the matrix's SUM line.
    key: str
    #: The test that printed it. This is the key, unless one test prints several matrices.
    test: str
    #: A column for each GPU. A test between GPUs also has a row for each GPU; any other test has one row.
    rows: list[Row]
    #: Its cells are all there, and add up to its sum if it has one.
    whole: bool = True
    #: Nothing named its test, so that was read from its heading, which several tests share.
    guessed: bool = False

    @property
    def meaning(self) -> catalogue.Test:
        return catalogue.lookup(self.key)

    @property
    def total(self) -> float:
        return sum(sum(filter(None, row)) for row in self.rows)

    def fits(self, gpus: int) -> bool:
        rows = gpus if self.meaning.link is catalogue.Link.PEER else 1
        return not self.meaning.by_gpu or (len(self.rows), len(self.rows[0])) == (rows, gpus)

    def adds_up_to(self, printed: float) -> bool:
        """Text rounds each cell to two decimals, and JSON to six digits."""
        cells = sum(map(len, self.rows))
        return abs(self.total - printed) <= 0.005 * (cells + 1) + 1e-5 * abs(printed) + 1e-9


class Damage(NamedTuple):
    """Something that is missing from a log, or was changed in it."""

    sentence: str
    test: str = ""


class Share(NamedTuple):
    """How much of one GPU a check of the probe took in."""

    checked: int
    available: int

    @property
    def ratio(self) -> float:
        return self.checked / self.available


@dataclass
class Output:
    benchmark: str = "nvbandwidth"
    version: str = ""
    driver: str = ""
    host: str = ""
    gpus: list[Gpu] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)
    #: The tests that a live run asked for.
    requested: Sequence[str] = ()
    #: Text before v0.10 gives a waived test no name, which leaves "" here.
    waived: list[str] = field(default_factory=list)
    #: What the benchmark itself complained of.
    errors: list[str] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    #: For "MiB" and "SMs", the share of each GPU.
    covered: dict[str, list[Share]] = field(default_factory=dict)
    #: The test that started and gave no result.
    stopped_in: str = ""
    #: The closing lines are missing, though this version prints them.
    unfinished: bool = False
    small_buffer: bool = False
    confidential: bool = False

    @property
    def release(self) -> tuple[int, ...]:
        """(0, 8) for v0.8; empty if not known."""
        return tuple(int(number) for number in re.findall(r"\d{1,6}", self.version)[:2])

    def tests_named_in(self, error: str) -> list[str]:
        """Those with a matrix that one of the benchmark's own errors names."""
        words = re.findall(r"\w+", error)
        return [matrix.key for matrix in self.matrices if matrix.key in words or matrix.test in words]

    def note_damage(self, sentence: str, test: str = "") -> None:
        self.damage.append(Damage(sentence, test))

    def stop_in(self, test: str) -> None:
        self.stopped_in = test
        self.note_damage(f"{test} started but gave no result: the output is cut short.", test)
