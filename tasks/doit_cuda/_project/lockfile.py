"""doit-cuda.lock: the commits, toolkits, compilers and packages that builds must take."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from .._core import fs
from .._core.errors import Error
from .._core.locks import Lock

NAME = "doit-cuda.lock"
_FORMAT = 1
_SECTIONS = ("commits", "toolkits", "compilers", "packages")
Entry = dict[str, Any]
_Sections = dict[str, dict[str, Entry]]


@lru_cache(maxsize=1)
def _parse(content: bytes) -> _Sections:
    try:
        document = json.loads(content)
        if document["format"] > _FORMAT:
            raise Error(f"{NAME} is in format {document['format']}, which needs a newer doit-cuda.")
        sections = {name: {key: dict(entry) for key, entry in document[name].items()} for name in _SECTIONS}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(f"{type(error).__name__}: {error}") from None
    for section, entries in sections.items():
        for key, entry in entries.items():
            if field := _bad_field(section, entry):
                raise damaged(f"among its {section}, {key} has no valid {field}")
    return sections


def _bad_field(section: str, entry: Entry) -> str:
    def first_bad(table: Entry, patterns: dict[str, str]) -> str:
        for name, pattern in patterns.items():
            if not (isinstance(table.get(name), str) and re.fullmatch(pattern, table[name])):
                return name
        return ""

    if section == "commits":
        return first_bad(entry, {"commit": "[0-9a-fA-F]{7,64}"})
    if section == "compilers" and "system" in entry:
        return first_bad(entry, {"system": ".+"})
    if section != "packages" and first_bad(entry, {"version": r"\d[\w.]*"}):
        return "version"
    if section == "toolkits" and "archives" not in entry:
        return ""
    archives = entry.get("archives")
    if not (archives and isinstance(archives, list) and all(isinstance(each, dict) for each in archives)):
        return "archives"
    for archive in archives:
        if name := first_bad(archive, {"name": ".+", "version": ".*", "file": ".+", "sha256": "[0-9a-f]{64}"}):
            return name
        if not (isinstance(archive.get("size", 0), int) and isinstance(archive.get("licence", ""), str)):
            return "size or licence"
    return first_bad(entry, {"machine": ".+"})


class Lockfile:
    """doit's workers may be processes, so all that they must agree on is read from files."""

    def __init__(self, root: Path, work: Path, *, update: bool) -> None:
        self.path = root / NAME
        #: This run is `doit lock`, which makes the file and adds what it lacks.
        self.is_being_made = False
        self._update = update
        self._run = os.urandom(8).hex()
        self._moves = work / ".moved.json"
        self._turn = work / ".moved.lock"
        self._threads = threading.RLock()
        self._has_turn = False

    @cached_property
    def _existed(self) -> bool:
        return self.path.exists()

    @property
    def in_force(self) -> bool:
        return self.is_being_made or self._existed

    def _sections(self) -> _Sections:
        return _parse(self.path.read_bytes()) if self.path.exists() else {name: {} for name in _SECTIONS}

    def _moved(self) -> list[list[str]]:
        """The sections and keys that this run has written."""
        return list((fs.load(self._moves) or {}).get(self._run, []))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One worker at a time, which may enter again."""
        with self._threads:
            if self._has_turn:
                yield
                return
            with Lock(self._turn, f"another step that writes {NAME}"):
                self._has_turn = True
                try:
                    yield
                finally:
                    self._has_turn = False

    def peek(self, section: str, key: str) -> Entry | None:
        """None if the lock lacks it, or if this run has yet to move it."""
        is_due = self._update and [section, key] not in self._moved()
        return None if is_due else self._sections()[section].get(key)

    def settle(self, section: str, key: str, resolve: Callable[[], Entry]) -> Entry:
        """The entry, from `resolve` if this run may add or move it."""
        if (entry := self.peek(section, key)) is not None:
            return entry
        self.require_open(section, key)
        with self._writing():
            if (entry := self.peek(section, key)) is None:
                self.put(section, key, entry := resolve())
        return entry

    def require_open(self, section: str, key: str) -> None:
        if not (self.is_being_made or self._update):
            raise Error(f"{NAME} does not name {key} among its {section}.", "Run `doit lock` with the same settings.")

    def put(self, section: str, key: str, entry: Entry) -> None:
        with self._writing():
            old = self._sections()
            new = old | {section: dict(sorted((old[section] | {key: entry}).items()))}
            fs.write(self.path, json.dumps({"format": _FORMAT, **new}, indent=2) + "\n")
            fs.save(self._moves, {self._run: [*self._moved(), [section, key]]})


def damaged(problem: str) -> Error:
    return Error(
        f"{NAME} is damaged ({problem}).", "Restore it from version control, or remove it and run `doit lock`."
    )
