"""doit-cuda.lock: the commits, toolkits, compilers and packages that builds must take."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import _files
from .._errors import Error

NAME = "doit-cuda.lock"
_FORMAT = 1
_SECTIONS = ("commits", "toolkits", "compilers", "packages")
Entry = dict[str, Any]


class Lockfile:
    def __init__(self, root: Path, *, update: bool) -> None:
        self.path = root / NAME
        #: This run is `doit lock`, which makes the file and adds what it lacks.
        self.is_being_made = False
        self._update = update
        self._moved: set[tuple[str, str]] = set()
        self._writing = threading.RLock()

    @cached_property
    def _exists(self) -> bool:
        return self.path.exists()

    @property
    def in_force(self) -> bool:
        return self.is_being_made or self._exists

    @cached_property
    def _sections(self) -> dict[str, dict[str, Entry]]:
        if not self._exists:
            return {name: {} for name in _SECTIONS}
        try:
            document = json.loads(self.path.read_bytes())
            if document["format"] > _FORMAT:
                raise Error(f"{NAME} is in format {document['format']}, which needs a newer doit-cuda.")
            return {name: {key: dict(entry) for key, entry in document[name].items()} for name in _SECTIONS}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged(f"{type(error).__name__}: {error}") from None

    def peek(self, section: str, key: str) -> Entry | None:
        """None if the lock lacks it, or if this run has yet to move it."""
        is_due = self._update and (section, key) not in self._moved
        return None if is_due else self._sections[section].get(key)

    def settle(self, section: str, key: str, resolve: Callable[[], Entry]) -> Entry:
        """The entry, from `resolve` if this run may add or move it."""
        with self._writing:
            if (entry := self.peek(section, key)) is None:
                self.require_open(section, key)
                self.put(section, key, entry := resolve())
        return entry

    def require_open(self, section: str, key: str) -> None:
        if not (self.is_being_made or self._update):
            raise Error(f"{NAME} does not name {key} among its {section}.", "Run `doit lock` with the same settings.")

    def put(self, section: str, key: str, entry: Entry) -> None:
        with self._writing:
            self._sections[section][key] = entry
            self._moved.add((section, key))
            self.save()

    def save(self) -> None:
        sections = {name: dict(sorted(entries.items())) for name, entries in self._sections.items()}
        _files.write(self.path, json.dumps({"format": _FORMAT, **sections}, indent=2) + "\n")


def damaged(problem: str) -> Error:
    return Error(
        f"{NAME} is damaged ({problem}).", "Restore it from version control, or remove it and run `doit lock`."
    )
