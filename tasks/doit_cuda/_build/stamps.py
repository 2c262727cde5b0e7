"""What each step hands to the next, and what it keeps for itself.

STEP.stamp holds a step's result, and is rewritten only when that changes; the next step has it as a file_dep.
STEP.names holds the names of the files that the step provides, for a step that needs no more than the names.
STEP.inputs holds the state of each file and variable that the result rests on, and STEP.fingerprint a digest of those.
STEP.receipt holds the settings. It is removed before the step runs and written last, so a kill leaves the step stale.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from .._core import fs
from .._trace.inputs import States, from_rows, to_rows

# Raise it when a step stores something else: every step then simply runs again.
_FORMAT = 7


class Fields(Protocol):
    """A NamedTuple of JSON values."""

    def _asdict(self) -> dict[str, Any]: ...


class Checkout(NamedTuple):
    commit: str = ""
    #: New for each clone, as the patches must then be applied again.
    id: str = ""


class Patched(NamedTuple):
    digests: Mapping[str, str] = {}


class Dependencies(NamedTuple):
    #: Stands for the toolkit, the compilers and the packages.
    id: str
    prefixes: list[str]
    includes: list[str]
    libs: list[str]


class Configuration(NamedTuple):
    #: New each time, as the build's commands may have changed.
    id: str
    system: str
    #: The whole build came from the build cache.
    restored: bool = False
    #: All that the configuration rests on was observed, so the build cache may keep the build.
    complete: bool = True


class Made(NamedTuple):
    #: A digest of all that the build made and installed.
    digest: str


class Outcome(NamedTuple):
    """What a step's work returns."""

    result: Fields
    #: The state of all that the step read and made.
    states: States = {}  # noqa: RUF012
    #: The names of the files that the step provides.
    names: Sequence[str] = ()
    #: Some program could not be observed, so the step never counts as up to date.
    unobserved: bool = False


class Receipt(NamedTuple):
    #: doit keeps this id too. If doit's record is of another run, that record cannot vouch for the file_deps.
    run: str
    root: str
    settings: dict[str, Any]
    #: The digests of the step's own stamps.
    stamps: dict[str, str]
    unobserved: bool


def new_id() -> str:
    return os.urandom(8).hex()


def save(path: Path, fields: Fields | Sequence[str]) -> None:
    """Leaves the file alone if it would not change."""
    value = [_FORMAT, fields._asdict() if hasattr(fields, "_asdict") else fields]
    if fs.load(path) == fs.as_loaded(value):
        return
    before = path.stat().st_mtime_ns if path.exists() else None
    fs.save(path, value)
    if path.stat().st_mtime_ns == before:  # on a file system that counts seconds, doit would see no change
        os.utime(path, ns=(before + 10**9,) * 2)


def load(path: Path) -> dict[str, Any] | None:
    """Returns None if the file is missing, damaged or in another format."""
    saved = fs.load(path)
    return saved[1] if saved and saved[0] == _FORMAT else None


def save_states(path: Path, states: States) -> None:
    fs.save(path, to_rows(states.items()))


def load_states(path: Path) -> States | None:
    rows = fs.load(path)
    return None if rows is None else dict(from_rows(rows))
