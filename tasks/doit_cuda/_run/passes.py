"""The freshness rule: a recent pass stands, as long as nothing that it rested on has changed."""

import datetime
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._evidence import saved
from .._model.record import Record
from .._project.benchmark import Benchmark
from .._project.project import Project

# These show in the program itself.
_BUILD_SETTINGS = ("source", "rev", "cuda", "arch")


class Where(Enum):
    """The passes of this machine are kept apart from those of a fleet that it is part of."""

    HERE = "here"
    FLEET = "fleet"


class Pass(NamedTuple):
    stem: str
    record: Record
    age: float


def _clocks() -> list[float]:
    # The wall clock can be set back; the boot clock cannot.
    return [time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)]


def _folder(project: Project, where: Where) -> Path:
    return project.work / ".passed" / where.value


def forget_all(project: Project, benchmark: Benchmark, where: Where) -> None:
    for path in _folder(project, where).glob(f"*/{benchmark.name}.json"):
        path.unlink(missing_ok=True)


class Passes:
    """One benchmark's latest pass on each node."""

    def __init__(self, project: Project, benchmark: Benchmark, where: Where, conditions: object = None) -> None:
        self._project, self._benchmark = project, benchmark
        self._folder = _folder(project, where)
        self._conditions = None
        if conditions is not None:
            settings = [getattr(project.settings, name) for name in benchmark.settings if name not in _BUILD_SETTINGS]
            declared = [benchmark.command, benchmark.env, benchmark.metrics, benchmark.timeout]
            waivers = [each for each in project.settings.waivers if not each.has_ended(datetime.date.today())]
            self._conditions = fs.digest(ascii([conditions, settings, declared, waivers]).encode())

    def _path(self, node: str) -> Path:
        return self._folder / fs.safe_name(node) / f"{self._benchmark.name}.json"

    def remember(self, node: str, stem: str) -> None:
        if self._conditions:
            with suppress(OSError):  # then the next run measures again
                fs.save(self._path(node), [self._conditions, _clocks(), stem])

    def forget(self, node: str) -> None:
        with suppress(OSError):  # `recall` trusts no folder that it cannot write in
            self._path(node).unlink()

    def distrust(self, names: Iterable[str]) -> None:
        """After a node's run that did not pass. If that judges the GPUs, no pass of any check or route stands."""
        for name in names:
            self.forget(name)
            for where in Where if self._benchmark.judges_gpus else ():
                with suppress(OSError):  # a neighbour may be writing or removing there
                    fs.remove(_folder(self._project, where) / fs.safe_name(name))

    def recall(self, node: str) -> Pass | None:
        remembered = fs.load(self._path(node)) if self._conditions else None
        if not remembered or not os.access(self._path(node).parent, os.W_OK):
            return None
        conditions, clocks, stem = remembered
        ages = [now - then for now, then in zip(_clocks(), clocks, strict=True)]
        if conditions != self._conditions or min(ages) < 0 or max(ages) >= self._project.settings.max_age:
            return None
        record = saved.from_file(str(self._project.runs / f"{stem}.json"))[0]
        return Pass(stem, record, max(ages)) if record.verdict == "pass" else None
