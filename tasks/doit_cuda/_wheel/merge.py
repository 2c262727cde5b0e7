"""One wheel from wheels that were built for different CUDA versions."""

from __future__ import annotations

import argparse
import re
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from .._core import fs
from .._core.errors import Error, UsageError
from . import archive
from .archive import Entry

_NAME = re.compile(r"(.+)\.(cu\d\d)\.whl")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.", "Run `doit merge_wheels WHEEL... -o DIR`.")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="doit merge_wheels", add_help=False)
    parser.add_argument("wheels", nargs="+", metavar="WHEEL")
    parser.add_argument("-o", "--output-dir")
    return parser.parse_intermixed_args(words)


def _by_version(wheels: Sequence[Path]) -> tuple[str, dict[str, Path]]:
    """The merged wheel's file name, and the wheels from the oldest CUDA to the newest."""
    found: dict[str, Path] = {}
    identities = {}
    for wheel in wheels:
        if not (name := _NAME.fullmatch(wheel.name)):
            raise UsageError(
                f"{wheel.name} does not end in .cu12.whl or .cu13.whl.", "Rename it for the CUDA version that built it."
            )
        try:
            identities[wheel] = parse_wheel_filename(f"{name[1]}.whl")
        except (InvalidWheelFilename, ValueError) as error:
            raise UsageError(f"{wheel.name} is not named as a wheel: {error}.") from None
        for what, own, first in zip(
            ("names", "versions", "build tags", "tags"), identities[wheel], identities[wheels[0]], strict=True
        ):
            if own != first:
                raise Error(
                    f"{wheels[0].name} and {wheel.name} have different {what}.",
                    "Build both from one source, for one Python and platform.",
                )
        if name[2] in found:
            raise Error(
                f"the CUDA version {name[2]} is given twice: {found[name[2]]} and {wheel}.", "Give one wheel for each."
            )
        found[name[2]] = wheel
    oldest = min(found)
    return found[oldest].name.replace(f".{oldest}.whl", ".whl"), dict(sorted(found.items()))


def _headers(each: Entry, *names: str) -> list[str]:
    head = re.split(r"\r?\n\r?\n", each.read().decode(errors="surrogateescape"), maxsplit=1)[0]
    return [line for line in head.splitlines() if line.startswith(names)]


def _shared(name: str, first: Entry, second: Entry) -> Entry | None:
    """One entry for a file that two wheels have with different content, or None if there can be none."""
    if name.endswith(".dist-info/WHEEL"):  # the generator's version may differ
        return (
            first if sorted(_headers(first, "Tag:", "Root-Is")) == sorted(_headers(second, "Tag:", "Root-Is")) else None
        )
    if name.endswith(".dist-info/METADATA") and _headers(first, "Name:", "Version:") == _headers(
        second, "Name:", "Version:"
    ):
        # Each half needs its own dependencies.
        needs = ("Requires-Dist:", "Provides-Extra:")
        added = "".join(f"{line}\n" for line in _headers(second, *needs) if line not in _headers(first, *needs))
        head, newline, rest = first.read().decode(errors="surrogateescape").partition("\n")
        return archive.text_entry(head + newline + added + rest)
    return None


def combine(halves: dict[str, dict[str, Entry]]) -> dict[str, Entry]:
    """`halves` are the files of each wheel, by its folder's name such as cu12."""
    merged: dict[str, Entry] = {}
    origin: dict[str, str] = {}
    for version, entries in halves.items():
        if len(halves) > 1 and not any(version in name.split("/")[:-1] for name in entries):
            raise Error(
                f"the {version} wheel has no {version}/ folder.", f"Its binaries must live in a folder named {version}."
            )
        for name, each in entries.items():
            owners = halves.keys() & name.split("/")[:-1]
            if owners and version not in owners:
                continue  # another version's folder comes from that version's wheel
            if name in merged and merged[name].digest != each.digest:
                if not (both := _shared(name, merged[name], each)):
                    raise Error(
                        f"the shared file {name} differs between the {origin[name]} and {version} wheels.",
                        "Build both from one source, or move the file into the versioned folders.",
                    )
                merged[name] = both
            merged.setdefault(name, each)
            origin.setdefault(name, version)
    return merged


def merge(wheels: Sequence[Path], folder: Path) -> Path:
    name, versions = _by_version(wheels)
    with ExitStack() as stack:
        halves = {}
        for version, wheel in versions.items():
            try:
                halves[version] = archive.read(stack.enter_context(zipfile.ZipFile(wheel)))
            except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
                raise archive.damaged(wheel.name, error) from None
        if len(set(map(archive.info_folder, halves.values()))) > 1:
            raise Error(
                "the wheels' .dist-info folders have different names or versions.", "Build both from one source."
            )
        if len(wheels) == 1:
            with fs.replacing(folder / name) as scratch:
                shutil.copyfile(wheels[0], scratch)
        else:
            archive.write(folder / name, combine(halves))
    return folder / name
