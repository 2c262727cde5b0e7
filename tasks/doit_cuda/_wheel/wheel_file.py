"""Reads a .whl file with distrust, and writes a .whl file so that the same entries always give the same bytes."""

import base64
import csv
import hashlib
import io
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from .._core import fs
from .._core.errors import Error

_BLOCK_SIZE = 1 << 20


class Entry(NamedTuple):
    """A file of a wheel. The content is not held in memory, as a CUDA library may have a gigabyte."""

    open: Callable[[], IO[bytes]]
    mode: int
    size: int
    #: The hash as RECORD writes it.
    digest: str

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self) -> str:
        return self.read().decode(errors="surrogateescape")


#: The files of a wheel other than RECORD, by their paths in the wheel.
Entries = dict[str, Entry]


def _hash_file(open_file: Callable[[], IO[bytes]], algorithm: str) -> str:
    total = hashlib.new(algorithm)
    with open_file() as file:
        while block := file.read(_BLOCK_SIZE):
            total.update(block)
    return f"{algorithm}={base64.urlsafe_b64encode(total.digest()).decode().rstrip('=')}"


def _make_entry(open_file: Callable[[], IO[bytes]], mode: int, size: int) -> Entry:
    if not stat.S_IFMT(mode):
        mode |= stat.S_IFREG
    return Entry(open_file, mode, size, _hash_file(open_file, "sha256"))


def make_entry(content: bytes | str) -> Entry:
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")
    return _make_entry(partial(io.BytesIO, content), 0o644, len(content))


def make_file_entry(path: Path) -> Entry:
    status = path.stat()
    return _make_entry(lambda: open(path, "rb"), normalize_mode(status.st_mode), status.st_size)


def normalize_mode(mode: int) -> int:
    """A wheel is to tell only whether a file is executable, whatever the umask of the machine that built it."""
    return 0o755 if mode & 0o111 else 0o644


def retag_as_binary(wheel_metadata: str, tag: str) -> str:
    """Returns the text of a WHEEL file with `tag` as its only tag."""
    other_lines = re.sub(r"(?m)^(Tag|Root-Is-Purelib):.*\n?", "", wheel_metadata).rstrip()
    return f"{other_lines}\nRoot-Is-Purelib: false\nTag: {tag}\n"


def name_dist_info(entries: Entries) -> str:
    top_names = {name.partition("/")[0] for name in entries}
    folders = [name for name in top_names if name.endswith(".dist-info")]
    if len(folders) != 1:
        raise ValueError(f"it has {len(folders)} .dist-info folders")
    return folders[0]


@contextmanager
def open_wheel(path: Path) -> Iterator[Entries]:
    """Yields the wheel's entries, after checking them against its RECORD."""
    with ExitStack() as stack:
        try:
            entries = _list_entries(stack.enter_context(zipfile.ZipFile(path)), path.name)
            _check_record(entries)
        except (ValueError, EOFError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
            raise Error(f"{path.name} is a damaged wheel: {error}.", "Build or download it again.") from None
        for name in ("RECORD", "RECORD.jws", "RECORD.p7s"):
            entries.pop(f"{name_dist_info(entries)}/{name}", None)
        yield entries


def _list_entries(wheel: zipfile.ZipFile, wheel_name: str) -> Entries:
    entries: Entries = {}
    for member in wheel.infolist():
        parts = member.filename.replace("\\", "/").split("/")
        mode = member.external_attr >> 16 or 0o644
        if not parts[0] or ".." in parts or parts[0].endswith(":"):
            raise Error(f"{wheel_name} holds the path {member.filename!r}, which leaves the wheel.")
        if stat.S_ISLNK(mode):
            raise Error(f"{wheel_name} holds the symbolic link {member.filename!r}, which could leave the wheel.")
        if member.filename in entries:
            raise ValueError(f"it holds {member.filename} twice")
        if not member.is_dir():
            entries[member.filename] = _make_entry(partial(wheel.open, member), mode, member.file_size)
    return entries


def _check_record(entries: Entries) -> None:
    dist_info = name_dist_info(entries)
    missing = [name for name in ("RECORD", "METADATA", "WHEEL") if f"{dist_info}/{name}" not in entries]
    if missing:
        raise ValueError(f"it has no {missing[0]} file")
    rows = csv.reader(entries[f"{dist_info}/RECORD"].read().decode().splitlines())
    for name, recorded, *_ in filter(None, rows):
        if not recorded:
            continue
        if name not in entries:
            raise ValueError(f"{name} is in its RECORD but missing")
        algorithm = recorded.partition("=")[0]
        actual = entries[name].digest if algorithm == "sha256" else _hash_file(entries[name].open, algorithm)
        if actual != recorded.rstrip("="):
            raise ValueError(f"{name} does not match its RECORD")


def write_wheel(path: Path, entries: Entries, *, compress: bool = True) -> None:
    dist_info = name_dist_info(entries)
    names = sorted(entries, key=lambda name: (name.startswith(f"{dist_info}/"), name))
    ordered = {name: entries[name] for name in names}
    rows = [(name, entry.digest, entry.size) for name, entry in ordered.items()]
    record = io.StringIO()
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{dist_info}/RECORD", "", "")])
    ordered[f"{dist_info}/RECORD"] = make_entry(record.getvalue())
    with fs.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as wheel:
        for name, entry in ordered.items():
            member = zipfile.ZipInfo(name)  # always dated 1980
            member.external_attr = entry.mode << 16
            member.file_size = entry.size
            member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            with entry.open() as source, wheel.open(member, "w") as target:
                shutil.copyfileobj(source, target, _BLOCK_SIZE)
