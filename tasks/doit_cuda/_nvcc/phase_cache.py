"""Keeps the results of phases in the build cache: their files, and what they printed."""

import os
import re
import stat
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .phase_keys import Keys, Scope
from .spawn import Finished
from .store import Store

_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")
_FILE_IN_MESSAGE = re.compile(rb"(?m)^(?:(?:In file included| +) from )?(\S[^:\n]*):\d+[:,]")
_LINE_IN_MESSAGE = re.compile(rb":(\d+)[:,]|(\d+) \|")


class Reused(NamedTuple):
    finished: Finished
    #: The result was made when the code stood on other lines, and its line markers still name those.
    has_old_lines: bool


class PhaseCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._start = time.time_ns()

    def restore(self, keys: Keys, outputs: Sequence[str], *, needs_todays_lines: bool) -> Reused | None:
        for key in keys.by_scope.values():
            entry = self._store.load(key)
            if not entry:
                continue
            (key_of_lines, quoted), (stdout, stderr, *contents) = entry
            has_old_lines = key_of_lines != keys.by_scope[Scope.SAME_LINES]
            if (has_old_lines and needs_todays_lines) or quoted != _digest_quoted_lines(stdout + stderr):
                continue
            for path, content in zip(outputs, contents, strict=True):
                Path(path).write_bytes(content)
            return Reused(Finished(0, stdout, stderr), has_old_lines)
        return None

    def keep(self, keys: Keys, outputs: Sequence[bytes], finished: Finished, mode: int) -> None:
        key = keys.choose(outputs, finished.messages)
        quoted = _digest_quoted_lines(finished.messages)
        was_edited = any(os.stat(path).st_ctime_ns >= self._start for path in _list_named_files(finished.messages))
        if key and not was_edited:
            value = [keys.by_scope[Scope.SAME_LINES], quoted]
            self._store.save(key, value, [finished.stdout, finished.stderr, *outputs], mode)


def _list_named_files(messages: bytes) -> list[bytes]:
    return sorted(filter(os.path.isfile, set(_FILE_IN_MESSAGE.findall(_COLOUR.sub(b"", messages)))))


def _digest_quoted_lines(messages: bytes) -> str:
    """The host compiler quotes lines from the sources themselves, with the comments that no phase's input has."""
    numbers = {int(first or second) for first, second in _LINE_IN_MESSAGE.findall(_COLOUR.sub(b"", messages))}
    quoted = []
    for path in _list_named_files(messages):
        lines = Path(os.fsdecode(path)).read_bytes().split(b"\n")
        quoted += [lines[number - 1] for number in sorted(numbers) if number <= len(lines)]
    return fs.digest(b"\n".join(quoted))


def choose_mode(sources: Iterable[bytes]) -> int:
    """A result holds its sources' code, so nobody may read it who cannot reach and read each of them."""
    mode = 0o666
    seen: set[bytes] = set()
    for path in map(os.path.abspath, sources):
        while path not in seen:
            seen.add(path)
            try:
                permissions = os.stat(path).st_mode
            except OSError:
                return 0o600
            may_read = permissions << 2 if stat.S_ISDIR(permissions) else permissions
            mode &= may_read | 0o622
            path = os.path.dirname(path)
    return mode
