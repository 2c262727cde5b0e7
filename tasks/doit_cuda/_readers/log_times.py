"""When the lines of a kernel log were written, as far as their stamps tell."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?"
_DATES = (
    re.compile(rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)[T ]{_CLOCK}"),
    re.compile(rf"(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_CLOCK}(?: (?P<year>\d{{4}})\b)?"),
)
_UPTIME = re.compile(r"\[ *(\d{1,12}\.\d{1,9})\]")
# A record of /dev/kmsg starts with its level, its number and its microseconds.
_KMSG = re.compile(r"\d{1,3},\d{1,19},(\d{1,19}),[^;]*;")
_DAY = 86400
_LEAP_YEAR, _YEAR = 2000, 366 * _DAY
# Stamps with no year that are further apart could stand in either order.
_NEAR = 31 * _DAY


class Clock(Enum):
    DATE = "a date"
    NO_YEAR = "a date with no year"
    UPTIME = "the seconds since the boot"


class Order(Enum):
    OLDEST_FIRST = auto()
    NEWEST_FIRST = auto()
    UNKNOWN = auto()


class Stamp(NamedTuple):
    clock: Clock
    seconds: float


def stamp(line: str) -> Stamp | None:
    if found := _DATES[0].search(line) or _DATES[1].search(line):
        month = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
        day, hour, minute, second = map(int, found.group("day", "hour", "minute", "second"))
        with suppress(ValueError):
            time = datetime(int(found["year"] or _LEAP_YEAR), month, day, hour, minute, second)
            seconds = (time - datetime(_LEAP_YEAR, 1, 1)).total_seconds() + float(f"0.{found['fraction'] or 0}")
            return Stamp(Clock.DATE if found["year"] else Clock.NO_YEAR, seconds)
    if found := _KMSG.match(line):
        return Stamp(Clock.UPTIME, int(found[1]) / 1e6)
    found = _UPTIME.search(line)
    return Stamp(Clock.UPTIME, float(found[1])) if found else None


def seconds_between(first: Stamp | None, second: Stamp | None) -> float | None:
    """Negative if the second is earlier; None if the stamps do not tell."""
    if not (first and second and first.clock is second.clock):
        return None
    seconds = second.seconds - first.seconds
    if first.clock is not Clock.NO_YEAR:
        return seconds
    nearest = (seconds + _YEAR / 2) % _YEAR - _YEAR / 2
    return nearest if abs(nearest) <= _NEAR else None


def order(stamps: Iterable[Stamp | None]) -> Order:
    steps = [seconds_between(first, second) for first, second in pairwise(filter(None, stamps))]
    if None in steps and not any(steps):
        return Order.UNKNOWN
    forward = sum(step > 0 for step in steps if step)
    backward = sum(step < 0 for step in steps if step)
    return Order.NEWEST_FIRST if backward > forward else Order.OLDEST_FIRST
