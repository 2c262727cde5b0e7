"""A wheel's files, whether they come from a .whl file or from a folder.

Throughout this package, `tree` is the folder of an unpacked wheel, and a `name` is a path from the top of a wheel.
"""

import base64
import csv
import hashlib
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable
from email.message import Message
from email.parser import HeaderParser
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from .._core import fs
from .._core.errors import Error
from .._python.requirements import parse_requirements


class Entry(NamedTuple):
    """A file of a wheel. It is read only when needed, as the CUDA libraries of one wheel may have gigabytes."""

    read: Callable[[], bytes]
    mode: int = 0o644


class Wheel(dict[str, Entry]):
    """The files of a wheel other than RECORD, by name. Changing these never changes the place that they came from."""

    @property
    def dist_info(self) -> str:
        top_names = {name.partition("/")[0] for name in self}
        folders = [name for name in top_names if name.endswith(".dist-info")]
        if len(folders) != 1:
            raise ValueError(f"it has {len(folders)} .dist-info folders")
        return folders[0]

    @property
    def stem(self) -> str:
        """NAME-VERSION, with which the wheel's file name starts."""
        return self.dist_info.removesuffix(".dist-info")

    @property
    def project_name(self) -> str:
        """The name as file names spell it."""
        return self.stem.partition("-")[0]

    @property
    def requirements(self) -> list[Requirement]:
        return parse_requirements(self.read_headers("METADATA").get_all("Requires-Dist", []), "the wheel")

    @property
    def tags(self) -> list[str]:
        return self.read_headers("WHEEL").get_all("Tag", [])

    def put(self, name: str, content: bytes) -> None:
        self[name] = Entry(lambda: content)

    def read_info(self, file: str) -> str:
        """Returns the text of a file in the .dist-info folder."""
        return self[f"{self.dist_info}/{file}"].read().decode(errors="surrogateescape")

    def put_info(self, file: str, text: str) -> None:
        self.put(f"{self.dist_info}/{file}", text.encode(errors="surrogateescape"))

    def read_headers(self, file: str) -> Message:
        return HeaderParser().parsestr(self[f"{self.dist_info}/{file}"].read().decode(errors="replace"))

    def retag(self, tag: str) -> None:
        """Makes `tag` the only tag in the WHEEL file."""
        other_lines = re.sub(r"(?m)^(Tag|Root-Is-Purelib):.*\n?", "", self.read_info("WHEEL")).rstrip()
        is_pure = "true" if tag.endswith("-any") else "false"
        self.put_info("WHEEL", f"{other_lines}\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n")

    def write(self, path: Path, compression: int = zipfile.ZIP_DEFLATED) -> None:
        """Writes a .whl file. The same entries always give the same bytes."""
        dist_info = self.dist_info
        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")

        def add(name: str, content: bytes, mode: int) -> None:
            member = zipfile.ZipInfo(name)  # always dated 1980
            member.external_attr = (stat.S_IFREG | stat.S_IMODE(mode)) << 16
            archive.writestr(member, content, compression)

        with fs.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name in sorted(self, key=lambda name: (name.startswith(f"{dist_info}/"), name)):
                content = self[name].read()
                add(name, content, self[name].mode)
                rows.writerow([name, _hash_for_record(content, "sha256"), len(content)])
            rows.writerow([f"{dist_info}/RECORD", "", ""])
            add(f"{dist_info}/RECORD", record.getvalue().encode(errors="surrogateescape"), 0o644)


def _hash_for_record(content: bytes, algorithm: str) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(hashlib.new(algorithm, content).digest()).decode().rstrip('=')}"


def is_importable(name: str) -> bool:
    """Whether pip puts this file among the packages."""
    return not name.partition("/")[0].endswith((".dist-info", ".data"))


def list_files(tree: Path) -> list[str]:
    return sorted(os.path.relpath(f"{folder}/{name}", tree) for folder, _, files in os.walk(tree) for name in files)


def _normalize_mode(mode: int) -> int:
    """A wheel is to tell only whether a file is executable, whatever the umask of the machine that built it."""
    return 0o755 if mode & 0o111 else 0o644


def read_tree(tree: Path) -> Wheel:
    paths = {name: tree / name for name in list_files(tree)}
    return Wheel({name: Entry(path.read_bytes, _normalize_mode(path.stat().st_mode)) for name, path in paths.items()})


def unzip_wheel(path: Path, tree: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir() and not re.fullmatch(r"[^/]*\.dist-info/RECORD", member.filename):
                os.chmod(archive.extract(member, tree), _normalize_mode(member.external_attr >> 16))


def read_foreign_wheel(path: Path) -> Wheel:
    """Reads a .whl file with distrust. The file stays open for as long as its entries are in use."""
    try:
        wheel = _list_entries(zipfile.ZipFile(path), path.name)
        _check_record(wheel)
    except (ValueError, EOFError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path.name} is a damaged wheel: {error}.", "Build or download it again.") from None
    for name in ("RECORD", "RECORD.jws", "RECORD.p7s"):
        wheel.pop(f"{wheel.dist_info}/{name}", None)
    return wheel


def _list_entries(archive: zipfile.ZipFile, wheel_name: str) -> Wheel:
    wheel = Wheel()
    for member in archive.infolist():
        parts = member.filename.replace("\\", "/").split("/")
        mode = member.external_attr >> 16 or 0o644
        if not parts[0] or ".." in parts or parts[0].endswith(":"):
            raise Error(f"{wheel_name} holds the path {member.filename!r}, which leaves the wheel.")
        if stat.S_ISLNK(mode):
            raise Error(f"{wheel_name} holds the symbolic link {member.filename!r}, which could leave the wheel.")
        if member.filename in wheel:
            raise ValueError(f"it holds {member.filename} twice")
        if not member.is_dir():
            wheel[member.filename] = Entry(partial(archive.read, member), mode)
    return wheel


def _check_record(wheel: Wheel) -> None:
    for name in ("RECORD", "METADATA", "WHEEL"):
        if f"{wheel.dist_info}/{name}" not in wheel:
            raise ValueError(f"it has no {name} file")
    rows = csv.reader(wheel.read_info("RECORD").splitlines())
    hashes = {name: recorded.rstrip("=") for name, recorded, *_ in filter(None, rows) if recorded}
    if missing := hashes.keys() - wheel.keys():
        raise ValueError(f"{min(missing)} is in its RECORD but missing")
    for name, entry in wheel.items():
        content = entry.read()  # zipfile checks the CRC, also of a file that RECORD leaves out
        if name in hashes and hashes[name] != _hash_for_record(content, hashes[name].partition("=")[0]):
            raise ValueError(f"{name} does not match its RECORD")
