"""What each step hands to the next, and what it keeps for itself.

STEP.stamp holds a step's result, and is rewritten only when that changes; the next step has it as a file_dep.
STEP.seen holds the files and variables that the result rested on, and STEP.receipt the settings.
The receipt is removed before the step runs and written last, so a kill leaves the step stale.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .._core import fs

# Raise it when a step stores something else: every step then simply runs again.
_FORMAT = 3


class Fields(Protocol):
    """A NamedTuple of JSON values."""

    def _asdict(self) -> dict[str, Any]: ...


class Checkout(NamedTuple):
    commit: str = ""
    #: New for each clone, as the patches must then be applied again.
    id: str = ""


class Patched(NamedTuple):
    digests: Mapping[str, str] = {}


class Supplies(NamedTuple):
    #: Stands for the toolkit, the compilers and the packages.
    id: str
    prefixes: list[str]
    includes: list[str]
    libs: list[str]


class Configuration(NamedTuple):
    #: New each time, as the build's commands may have changed.
    id: str
    system: str
    #: Stands for the compilers, with all their parts.
    toolchain: str = ""
    #: The whole build came from the build cache.
    restored: bool = False
    #: All that it rested on was observed.
    complete: bool = True


class PythonTools(NamedTuple):
    """What the configure step leaves in python/tools.json."""

    interpreter: str = ""
    #: Its folder, if the recipe is built against it.
    torch: str = ""
    variables: Mapping[str, str] = {}
    #: For the ends of the search paths of these names.
    last: Mapping[str, Sequence[str]] = {}


class Made(NamedTuple):
    #: Of all that the build made and installed.
    digest: str


class Outcome(NamedTuple):
    """What a step's work returns."""

    result: Fields
    #: What it read and made.
    seen: Mapping[str, str] = {}
    #: The names of the files that it provides. They get a stamp of their own, for steps that need no more.
    names: Sequence[str] = ()
    #: Nothing could be observed, so it never counts as up to date.
    unknown: bool = False


class Receipt(NamedTuple):
    #: doit keeps this too. If its record is of another run, that record cannot vouch for the file_deps.
    run: str
    root: str
    inputs: dict[str, Any]
    #: The digests of the step's own stamps.
    stamps: dict[str, str]
    unknown: bool


def save(path: Path, fields: Fields | Sequence[str]) -> None:
    """Leaves the file alone if it would not change."""
    value = [_FORMAT, fields._asdict() if hasattr(fields, "_asdict") else fields]
    if fs.load(path) != fs.as_loaded(value):
        before = path.stat().st_mtime_ns if path.exists() else None
        fs.save(path, value)
        if path.stat().st_mtime_ns == before:  # on a file system that counts seconds, doit would see no change
            os.utime(path, ns=(before + 10**9,) * 2)


def load(path: Path) -> dict[str, Any] | None:
    saved = fs.load(path)
    return saved[1] if saved and saved[0] == _FORMAT else None
