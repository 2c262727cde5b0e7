"""Remembers file digests and slow answers, so that a run with nothing to do reads and starts nothing."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from . import fs

#: These stand in for the digest of a path that is not a readable, regular file.
MISSING, FOLDER, _SPECIAL = "missing", "folder", "special"
_MOST_ANSWERS, _MOST_DIGESTS = 200, 10_000
_Entries = dict[str, Any]

#: A file with this time is older than all that it is made from. It is in 1980, as a zip file takes no earlier date.
LONG_AGO = 316_000_000 * 10**9


def _signature_of(status: os.stat_result) -> str:
    # ctime is the one time that `touch`, `cp -p` and `tar` cannot set back.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def signature(path: str) -> str:
    """Returns a text that changes whenever the file does, without reading the file."""
    try:
        return _signature_of(os.stat(path))
    except OSError:
        return MISSING


def small_digest(path: str) -> str:
    """Returns what `Cache.digest` would. Reading a small file costs less than loading a large project's digests."""
    try:
        return fs.sha256(path)[:32]
    except OSError:
        return MISSING


def is_aged(mtime_ns: int) -> bool:
    """Whether a file has one of the old times that we give it, so that make makes it again."""
    return LONG_AGO <= mtime_ns < LONG_AGO + 365 * 86_400 * 10**9


def is_settled(ctime_ns: int) -> bool:
    """Tells whether the file system's clock has ticked since a change. Until then, a second change would not show."""
    counts_whole_seconds = ctime_ns % 1_000_000_000 == 0
    tick = 2_000_000_000 if counts_whole_seconds else 20_000_000
    return abs(time.time_ns() - ctime_ns) > tick


class _Table:
    """A file of JSON values that is read when first needed. Other projects may be adding to the file too."""

    def __init__(self, locate: Callable[[], Path], trim: Callable[[_Entries], _Entries]) -> None:
        self._locate, self._trim = locate, trim
        self.added: _Entries = {}

    @cached_property
    def _saved(self) -> _Entries:
        return fs.load(self._locate()) or {}

    def get(self, key: str) -> Any:
        return self.added.get(key) or self._saved.get(key)

    def save(self) -> None:
        added = dict(self.added)  # another thread may still be adding
        if added:
            with suppress(OSError):
                path = self._locate()
                # The new entries go last, where trimming spares them.
                others = {key: value for key, value in (fs.load(path) or {}).items() if key not in added}
                fs.save(path, self._trim(others | added))


def _drop_missing_files(digests: _Entries) -> _Entries:
    if len(digests) <= _MOST_DIGESTS:
        return digests
    return {path: entry for path, entry in digests.items() if os.path.exists(path)}


def _drop_oldest(answers: _Entries) -> _Entries:
    return dict(list(answers.items())[-_MOST_ANSWERS:])


class Cache:
    """Keeps the digests of a project's files in .work, and all else in a folder for this machine.

    Losing any of the cache costs time, never correctness.
    """

    def __init__(self, root: Path, work: Path, machines: Callable[[], Path]) -> None:
        self._project_prefix = f"{root}/"
        host = fs.safe_name(os.uname().nodename)
        self._project_digests = _Table(lambda: work / ".cache.json", _drop_missing_files)
        self._machine_digests = _Table(lambda: machines() / host / "digests.json", _drop_missing_files)
        self._answers = _Table(lambda: machines() / host / "answers.json", _drop_oldest)

    def _table_for(self, path: str) -> _Table:
        return self._project_digests if path.startswith(self._project_prefix) else self._machine_digests

    def _recall_digest(self, path: str, status: os.stat_result) -> str | None:
        signature_then, digest = self._table_for(path).get(path) or (None, None)
        return digest if signature_then == _signature_of(status) else None

    def is_known(self, path: str, status: os.stat_result) -> bool:
        """Tells whether the file is unchanged since its digest was taken."""
        return self._recall_digest(path, status) is not None

    def digest(self, path: str, status: os.stat_result | None = None) -> str:
        """Returns the digest of a file's content. The file is read only if its signature has changed."""
        try:
            status = status or os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return FOLDER if stat.S_ISDIR(status.st_mode) else _SPECIAL
            if remembered := self._recall_digest(path, status):
                return remembered
            was_settled = is_settled(status.st_ctime_ns)
            digest = fs.sha256(path)[:32]
        except OSError:
            return MISSING
        if was_settled:
            self._table_for(path).added[path] = [_signature_of(status), digest]
        return digest

    def digests(self, paths: Iterable[str | Path]) -> dict[str, str]:
        return {name: self.digest(name) for name in map(str, paths)}

    def answer(
        self,
        question: str,
        ask: Callable[[], tuple[Any, Iterable[str]]],
        is_doubtful: Callable[[Any], bool] = lambda answer: False,
    ) -> Any:
        """Returns the remembered answer to a question, or else calls `ask`.

        `ask` returns the answer as JSON, and the files that it rests on. The answer holds until one of those changes.
        """
        key = fs.digest(question.encode(errors="backslashreplace"))
        if entry := self._answers.get(key):
            answer, signatures = entry
            if not is_doubtful(answer) and all(signature(path) == signatures[path] for path in signatures):
                return answer
        answer, files = ask()
        self._answers.added[key] = [answer, {path: signature(path) for path in files}]
        return answer

    def save(self) -> None:
        for table in (self._project_digests, self._machine_digests, self._answers):
            table.save()
