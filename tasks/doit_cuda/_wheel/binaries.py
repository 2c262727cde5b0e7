"""The ELF files of a package: what each needs, and where it looks for that."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from .._build.plan import pip_program
from .._core.log import Log
from . import contents


class Binary(NamedTuple):
    needs: list[str]
    run_path: list[str]
    is_module: bool
    is_program: bool


def _read(path: Path) -> Binary | None:
    """None for any other file, and for an object or a cubin, which nothing links at run time."""
    with open(path, "rb") as file:
        try:
            elf = ELFFile(file)
            if not isinstance(dynamic := elf.get_section_by_name(".dynamic"), DynamicSection):
                return None
            tags = list(dynamic.iter_tags())
            symbols = elf.get_section_by_name(".dynstr")
            name = path.parent.name if path.name.startswith("__init__.") else path.name.partition(".")[0]
            is_module = bool(symbols and os.fsencode(f"PyInit_{name}\0") in symbols.data())
            is_program = elf.get_section_by_name(".interp") is not None
        except ELFError:
            return None
    folders = ":".join(getattr(tag, "runpath", "") or getattr(tag, "rpath", "") for tag in tags).split(":")
    needs = [getattr(tag, "needed", "") for tag in tags]
    return Binary(list(filter(None, needs)), list(filter(None, folders)), is_module, is_program)


def of(tree: Path) -> dict[str, Binary]:
    return {name: found for name in contents.names(tree) if (found := _read(tree / name))}


def is_relative(folder: str) -> bool:
    return folder.startswith(("$ORIGIN", "${ORIGIN}"))


def from_origin(name: str, folder: str) -> str:
    """The run path entry that leads from a file to a folder, both named from the top of the wheel."""
    way = os.path.relpath(f"/{folder}", os.path.dirname(f"/{name}"))
    return "$ORIGIN" if way == "." else f"$ORIGIN/{way}"


def patch(path: Path, log: Log, *options: str) -> None:
    log.run([pip_program("patchelf"), *options, path], f"cannot change {path.name}")


def set_run_path(path: Path, binary: Binary, folders: Iterable[str], log: Log) -> None:
    """patchelf blanks the old one when it sets another, but not when it removes it."""
    if (wanted := list(dict.fromkeys(folders))) != binary.run_path:
        patch(path, log, "--force-rpath", "--set-rpath", ":".join(wanted) or "$ORIGIN")
