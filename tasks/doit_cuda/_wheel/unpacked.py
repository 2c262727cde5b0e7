"""Reads an unpacked wheel. Throughout this package, `tree` is its folder, and a `name` is a path from that folder."""

import os
import zipfile
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement

from .._python import requirements
from .wheel_file import Entries, make_file_entry, normalize_mode


def unzip_wheel(wheel: Path, tree: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = archive.extract(member, tree)
            if not member.is_dir():
                os.chmod(path, normalize_mode(member.external_attr >> 16))
    (find_dist_info(tree) / "RECORD").unlink(missing_ok=True)


def list_files(tree: Path) -> list[str]:
    return sorted(os.path.relpath(f"{folder}/{name}", tree) for folder, _, files in os.walk(tree) for name in files)


def read_entries(tree: Path, names: list[str]) -> Entries:
    return {name: make_file_entry(tree / name) for name in names}


def is_importable(name: str) -> bool:
    """Whether pip puts this file among the packages."""
    return not name.partition("/")[0].endswith((".dist-info", ".data"))


def find_dist_info(tree: Path) -> Path:
    return next(tree.glob("*.dist-info"))


def read_stem(tree: Path) -> str:
    """Returns NAME-VERSION, with which the wheel's file name starts."""
    return find_dist_info(tree).name.removesuffix(".dist-info")


def read_name(tree: Path) -> str:
    """Returns the project's name as file names spell it."""
    return read_stem(tree).partition("-")[0]


def read_metadata(tree: Path) -> Message:
    return _read_headers(find_dist_info(tree) / "METADATA")


def read_requirements(tree: Path) -> list[Requirement]:
    return requirements.parse_requirements(read_metadata(tree).get_all("Requires-Dist", []), "the wheel")


def read_tags(tree: Path) -> list[str]:
    return _read_headers(find_dist_info(tree) / "WHEEL").get_all("Tag", [])


def _read_headers(path: Path) -> Message:
    return BytesHeaderParser().parsebytes(path.read_bytes())
