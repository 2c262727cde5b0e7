"""Reading a wheel with distrust, and writing one so that the same files give the same bytes."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .._core import fs
from .._core.errors import Error

_NOT_CONTENT = ("RECORD", "RECORD.jws", "RECORD.p7s")


class Entry(NamedTuple):
    open: Callable[[], IO[bytes]]
    mode: int
    digest: str
    size: int

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


def _hash(opener: Callable[[], IO[bytes]], algorithm: str = "sha256") -> tuple[str, int]:
    total, size = hashlib.new(algorithm), 0
    with opener() as file:
        while block := file.read(1 << 20):
            total.update(block)
            size += len(block)
    return f"{algorithm}={base64.urlsafe_b64encode(total.digest()).decode().rstrip('=')}", size


def entry(opener: Callable[[], IO[bytes]], mode: int = 0o644) -> Entry:
    return Entry(opener, mode if stat.S_IFMT(mode) else mode | stat.S_IFREG, *_hash(opener))


def text_entry(text: str) -> Entry:
    return entry(partial(io.BytesIO, text.encode(errors="surrogateescape")))


def of_file(path: Path) -> Entry:
    return entry(lambda: open(path, "rb"), 0o755 if path.stat().st_mode & 0o111 else 0o644)


def of_tree(tree: Path, names: Iterable[str]) -> dict[str, Entry]:
    return {name: of_file(tree / name) for name in names}


def info_folder(entries: Mapping[str, Entry]) -> str:
    folders = {name.partition("/")[0] for name in entries if name.partition("/")[0].endswith(".dist-info")}
    if len(folders) != 1:
        raise ValueError(f"it has {len(folders)} .dist-info folders")
    return folders.pop()


def read(wheel: zipfile.ZipFile) -> dict[str, Entry]:
    """The files other than RECORD, each checked against it."""
    name = Path(wheel.filename or "").name
    entries: dict[str, Entry] = {}
    try:
        for member in wheel.infolist():
            parts = member.filename.replace("\\", "/").split("/")
            mode = member.external_attr >> 16 or 0o644
            if not parts[0] or ".." in parts or parts[0].endswith(":"):
                raise Error(f"{name} holds the path {member.filename!r}, which leaves the wheel.")
            if stat.S_ISLNK(mode):
                raise Error(f"{name} holds the symbolic link {member.filename!r}, which could leave the wheel.")
            if member.filename in entries:
                raise ValueError(f"it holds {member.filename} twice")
            if not member.is_dir():
                entries[member.filename] = entry(partial(wheel.open, member), mode)
        info = info_folder(entries)
        if lacking := [each for each in ("RECORD", "METADATA", "WHEEL") if f"{info}/{each}" not in entries]:
            raise ValueError(f"it has no {lacking[0]} file")
        for path, digest, *_ in filter(None, csv.reader(entries[f"{info}/RECORD"].read().decode().splitlines())):
            if digest and path not in entries:
                raise ValueError(f"{path} is in its RECORD but missing")
            if digest and digest.rstrip("=") not in (entries[path].digest, _other_hash(entries[path], digest)):
                raise ValueError(f"{path} does not match its RECORD")
    except (ValueError, EOFError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(name, error) from None
    return {
        path: each
        for path, each in entries.items()
        if path.removeprefix(f"{info}/") not in _NOT_CONTENT or "/" not in path
    }


def _other_hash(each: Entry, digest: str) -> str:
    algorithm = digest.partition("=")[0]
    return "" if algorithm == "sha256" else _hash(each.open, algorithm)[0]


def damaged(name: str, cause: Exception) -> Error:
    return Error(f"{name} is a damaged wheel: {cause}.", "Build or download it again.")


def write(path: Path, entries: Mapping[str, Entry], *, compress: bool = True) -> None:
    info = info_folder(entries)
    names = sorted(entries, key=lambda name: (name.startswith(f"{info}/"), name))
    record = io.StringIO()
    rows = [(name, entries[name].digest, entries[name].size) for name in names]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    ordered = {name: entries[name] for name in names} | {f"{info}/RECORD": text_entry(record.getvalue())}
    with fs.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as wheel:
        for name, each in ordered.items():
            member = zipfile.ZipInfo(name)  # dated 1980
            member.external_attr, member.file_size, member.compress_type = (
                each.mode << 16,
                each.size,
                zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED,
            )
            with each.open() as source, wheel.open(member, "w") as target:
                while block := source.read(1 << 20):
                    target.write(block)
