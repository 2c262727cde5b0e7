"""What the launchers tell the build that they run in."""

import json
from contextlib import suppress
from typing import NamedTuple

from .._core import cache_folder
from .launcher_setup import Setup

_NOTES_SIZE = 4 << 20  # a note has a few hundred bytes


class Timing(NamedTuple):
    """One phase in the build's trace."""

    name: str
    start: float
    seconds: float
    memory: int = 0
    #: "ran", "reused", "killed", or "read" for a preprocessor, which always runs.
    outcome: str = "ran"


class Report(NamedTuple):
    """One compile."""

    source: str
    timings: list[Timing]
    #: Why nvcc ran as it is, if it did.
    reason: str = ""


def hand_in(report: Report, setup: Setup) -> None:
    """A build trims the caches once, at its end. Outside a build, each compile has to."""
    if setup.report:
        with suppress(OSError), open(setup.report, "ab", buffering=0) as file:
            file.write(json.dumps(report).encode() + b"\n")
    elif any(timing.outcome == "ran" for timing in report.timings):
        trim_caches(setup)


def read_reports(lines: bytes) -> list[Report]:
    reports = []
    for line in lines.splitlines():
        with suppress(ValueError):  # its launcher was killed
            source, timings, reason = json.loads(line)
            reports.append(Report(source, [Timing(*each) for each in timings], reason))
    return reports


def trim_caches(setup: Setup) -> None:
    cache_folder.trim(setup.notes, _NOTES_SIZE)
    if setup.cache:
        cache_folder.trim(setup.cache, setup.cache_size)
