"""What one run of a benchmark printed, before anyone judges it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from . import catalogue
from .machine import pci_address
from .record import Gpu

Row = list[float | None]
_GPU = re.compile(
    r"(?:Process\s+(?P<rank>\d+) \((?P<node>[^()]*)\): device \d+|(?:Device )?(?P<index>\d+)): (?P<name>.*?)"
    r"(?: \((?P<pci>[0-9a-fA-F]{1,8}:[0-9a-fA-F]{1,2}:[0-9a-fA-F]{1,2})(?:\.\d)?\))?(?:: \((?P<host>[^()]*)\))?$"
)
_match_gpu = lru_cache(maxsize=1024)(_GPU.match)  # a fleet's logs repeat these lines


class Matrix(NamedTuple):
    #: The name on its SUM line.
    key: str
    #: The test that printed it; one test may print several.
    test: str
    rows: list[Row]
    #: Its cells are all there, and add up to its sum if it has one.
    whole: bool = True
    #: Nothing named its test, so that was read from its heading, which several tests share.
    guessed: bool = False

    @property
    def meaning(self) -> catalogue.Test:
        return catalogue.lookup(self.key)

    @property
    def unit(self) -> str:
        return self.meaning.unit

    @property
    def total(self) -> float:
        return sum(sum(filter(None, row)) for row in self.rows)

    def agrees_with(self, printed: float) -> bool:
        """Text rounds each cell to two decimals, and JSON to six digits."""
        cells = sum(map(len, self.rows))
        return abs(self.total - printed) <= 0.005 * (cells + 1) + 1e-5 * abs(printed) + 1e-9


@lru_cache(maxsize=64)
def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,6}", version)[:2])


@dataclass
class Output:
    benchmark: str = "nvbandwidth"
    version: str = ""
    driver: str = ""
    host: str = ""
    gpus: list[Gpu] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)
    #: Text before v0.10 gives a waived test no name, which leaves "" here.
    waived: list[str] = field(default_factory=list)
    #: What the benchmark itself complained of.
    errors: list[str] = field(default_factory=list)
    #: What is missing from the log, or was changed in it.
    damage: list[str] = field(default_factory=list)
    #: For "MiB" and "SMs", each GPU's count of those that the probe checked, and of those that it could have.
    covered: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    #: The test that started and gave no result.
    stopped_in: str = ""
    #: The closing lines are missing, though this version prints them.
    unfinished: bool = False
    small_buffer: bool = False
    confidential: bool = False

    @property
    def release(self) -> tuple[int, ...]:
        """(0, 8) for v0.8; empty if not known."""
        return _release(self.version)

    def stop_in(self, test: str) -> None:
        self.stopped_in = test
        self.damage.append(f"{test} started but gave no result: the output is cut short")

    def add_gpu(self, line: str) -> None:
        if len(line) < 400 and (found := _match_gpu(line)):
            index = int(found["rank"] or found["index"])
            self.gpus.append(Gpu(index, found["name"], pci_address(found["pci"] or ""), found["node"] or ""))
            self.host = self.host or found["host"] or found["node"] or ""


def cell(text: str) -> float | None:
    """Raises ValueError for anything but N/A or a sane number."""
    if text == "N/A":
        return None
    if not 0 <= (value := float(text)) < 1e15:
        raise ValueError(text)
    return value
