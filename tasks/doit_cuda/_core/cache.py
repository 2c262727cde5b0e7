"""Remembers file digests and slow answers, so that a run with nothing to do reads and starts nothing."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from . import fs

MISSING, FOLDER, SPECIAL = "missing", "folder", "special"
_MOST_ANSWERS, _MOST_DIGESTS = 200, 10_000


def _signature(status: os.stat_result) -> str:
    # ctime is the one time that `touch`, `cp -p` and `tar` cannot set back.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def signature(path: str) -> str:
    try:
        return _signature(os.stat(path))
    except OSError:
        return MISSING


def small_digest(path: str) -> str:
    """As `Cache.digest`, for a stamp: to read it costs less than to load the digests of a large project."""
    try:
        return fs.sha256(path)[:32]
    except OSError:
        return MISSING


def is_settled(ctime_ns: int) -> bool:
    """A file may change again within the same tick of the file system's clock, unseen."""
    tick = 2_000_000_000 if ctime_ns % 1_000_000_000 == 0 else 20_000_000
    return abs(time.time_ns() - ctime_ns) > tick


class _Table:
    """A file of JSON values, read when first needed. Other projects may be adding to it too."""

    def __init__(self, place: Callable[[], Path]) -> None:
        self._place = place
        self.added: dict[str, Any] = {}

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return fs.load(self._place()) or {}

    def get(self, key: str) -> Any:
        return self.added.get(key) or self._saved.get(key)

    def save(self, trim: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        if added := dict(self.added):
            with suppress(OSError):
                others = {key: value for key, value in (fs.load(self._place()) or {}).items() if key not in added}
                fs.save(self._place(), trim(others | added))


def _existing(digests: dict[str, Any]) -> dict[str, Any]:
    if len(digests) <= _MOST_DIGESTS:
        return digests
    return {path: known for path, known in digests.items() if os.path.exists(path)}


class Cache:
    """What is outside the project is remembered for the machine. Losing any of it costs time, never correctness."""

    def __init__(self, root: Path, work: Path, machines: Callable[[], Path]) -> None:
        self._inside = f"{root}/"
        host = fs.safe_name(os.uname().nodename)
        self._own = _Table(lambda: work / ".cache.json")
        self._machine = _Table(lambda: machines() / host / "digests.json")
        self._answers = _Table(lambda: machines() / host / "answers.json")

    def _table(self, path: str) -> _Table:
        return self._own if path.startswith(self._inside) else self._machine

    def is_known(self, path: str, status: os.stat_result) -> bool:
        known = self._table(path).get(path)
        return bool(known) and known[0] == _signature(status)

    def digest(self, path: str, status: os.stat_result | None = None) -> str:
        try:
            status = status or os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return FOLDER if stat.S_ISDIR(status.st_mode) else SPECIAL
            table = self._table(path)
            if (known := table.get(path)) and known[0] == _signature(status):
                return str(known[1])
            settled = is_settled(status.st_ctime_ns)
            digest = fs.sha256(path)[:32]
        except OSError:
            return MISSING
        if settled:
            table.added[path] = [_signature(status), digest]
        return digest

    def digests(self, paths: Iterable[str | Path]) -> dict[str, str]:
        return {name: self.digest(name) for name in map(str, paths)}

    def answer(
        self,
        question: str,
        ask: Callable[[], tuple[Any, Iterable[str]]],
        doubtful: Callable[[Any], bool] = lambda answer: False,
    ) -> Any:
        """`ask` returns JSON and the files that it rests on; it is asked again when one of them changes."""
        key = fs.digest(question.encode(errors="backslashreplace"))
        known = self._answers.get(key)
        if known is None or doubtful(known[0]) or any(signature(path) != seen for path, seen in known[1].items()):
            value, files = ask()
            known = self._answers.added[key] = [value, {path: signature(path) for path in files}]
        return known[0]

    def save(self) -> None:
        self._own.save(_existing)
        self._machine.save(_existing)
        self._answers.save(lambda answers: dict(list(answers.items())[-_MOST_ANSWERS:]))
