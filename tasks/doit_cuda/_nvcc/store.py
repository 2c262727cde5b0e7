"""Small values and sets of files by key, one file for each key. Whatever is wrong with the folder makes a miss."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._core.cache_folder import PHASE_SUFFIX, unique_name_in

_FORMAT = 1
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def make_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, *parts]).encode()).hexdigest()[:32]


class Store:
    """An entry is a checksum, a line of JSON with the value and the files' sizes, and then the files."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def load(self, key: str) -> tuple[Any, list[bytes]] | None:
        path = self._folder / f"{key}{PHASE_SUFFIX}"
        try:
            with open(path, "rb") as file:
                checksum, line = file.read(_CHECKSUM_SIZE), file.readline()
                value, sizes = json.loads(line)
                if sum(sizes) != os.fstat(file.fileno()).st_size - file.tell():
                    return None
                files = [file.read(size) for size in sizes]
        except (OSError, ValueError, TypeError):
            return None
        if checksum != _checksum(key, line, files):
            return None
        with suppress(OSError):
            os.utime(path)  # it was used last, so it is removed last
        return value, files

    def load_value(self, key: str) -> Any:
        entry = self.load(key)
        return entry[0] if entry else None

    def save(self, key: str, value: Any, files: Sequence[bytes] = (), mode: int = 0o666) -> None:
        line = json.dumps([value, [len(content) for content in files]]).encode() + b"\n"
        scratch = unique_name_in(self._folder)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.writelines([_checksum(key, line, files), line, *files])
            scratch.replace(self._folder / f"{key}{PHASE_SUFFIX}")
        except OSError:
            with suppress(OSError):
                scratch.unlink()


def _checksum(key: str, line: bytes, files: Sequence[bytes]) -> bytes:
    total = hashlib.sha256(key.encode() + line)
    for content in files:
        total.update(content)
    return total.digest()
