"""Notices files that were edited while a tool was reading them."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .. import _files
from .._errors import Error
from .plan import Build

_ROUNDS = 4


class Watch:
    """Call `start` before the tool and `finish` after it, until `finish` finds no edit."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._start = self._end = 0
        self._round = 0
        self._touched: dict[str, str] = {}

    def start(self) -> None:
        self._round += 1
        if self._round > _ROUNDS:
            name = self._build.project.shown(next(iter(self._touched), self._build.source))
            raise Error(f"{name} keeps changing while {self._build.name} is built.", "Run again when it is at rest.")
        self._start = _files.next_tick(self._build.folder)

    def touched(self, path: str | os.PathLike[str]) -> bool:
        """Whether a file was written, or went, between `start` and `finish`."""
        try:
            return self._start <= os.stat(path).st_ctime_ns <= self._end or self._end < self._start
        except OSError:
            return True

    def finish(self, paths: Iterable[str]) -> tuple[dict[str, str], set[str]]:
        """The digests of `paths`, and those that may have changed after the tool read them."""
        digests = self._build.project.cache.digests(paths)
        self._end = _files.next_tick(self._build.folder)
        generated = f"{self._build.build_dir}/"
        touched = {
            path: digest for path, digest in digests.items() if not path.startswith(generated) and self.touched(path)
        }
        # Some projects write into their own source. The same bytes twice running are no edit.
        edited = {path for path, digest in touched.items() if self._touched.get(path) != digest}
        self._touched = touched
        return digests, edited
