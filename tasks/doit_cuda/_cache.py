"""Remembers file digests and slow answers, so that a run with nothing to do reads and starts nothing."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import _files

MISSING = "missing"


def _signature(status: os.stat_result) -> str:
    # ctime is the one time that `touch`, `cp -p` and `tar` cannot set back.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def signature(path: str) -> str:
    try:
        return _signature(os.stat(path))
    except OSError:
        return MISSING


class Cache:
    """Losing this file costs time, never correctness."""

    def __init__(self, path: Path) -> None:
        self._path = path
        saved = _files.load(path) or {}
        self._digests: dict[str, list[str]] = saved.get("digests", {})
        self._answers: dict[str, Any] = saved.get("answers", {})
        self._changed = False

    def digest(self, path: str) -> str:
        try:
            status = os.stat(path)
            known = self._digests.get(path)
            if known and known[0] == _signature(status):
                return known[1]
            if not stat.S_ISREG(status.st_mode):
                return "folder"
            digest = _files.sha256(path)[:32]
        except OSError:
            return MISSING
        # A file may change again within the same tick of the file system's clock, unseen.
        tick = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 20_000_000
        if abs(time.time_ns() - status.st_ctime_ns) > tick:
            self._digests[path] = [_signature(status), digest]
            self._changed = True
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
        key = _files.digest(question.encode(errors="backslashreplace"))
        known = self._answers.get(key)
        if known is None or doubtful(known[0]) or any(signature(path) != seen for path, seen in known[1].items()):
            value, files = ask()
            known = self._answers[key] = [value, {path: signature(path) for path in files}]
            self._changed = True
        return known[0]

    def save(self) -> None:
        if self._changed:
            answers = dict(list(self._answers.items())[-200:])
            _files.save(self._path, {"digests": dict(self._digests), "answers": answers})
            self._changed = False
