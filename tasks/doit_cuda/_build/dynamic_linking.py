"""Reads which libraries an ELF file needs and where it looks for them, and changes that."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from .._core.log import Log
from .._store import programs

#: These come with the machine's driver. What a build links in their place is a stub.
DRIVER_PATTERNS = ("libcuda.so*", "libnvidia-*")


class Binary(NamedTuple):
    #: The names of the shared libraries that the file links.
    needs: list[str]
    run_path: list[str]
    #: Whether Python can import the file.
    is_module: bool
    is_program: bool


def comes_with_driver(library: str) -> bool:
    return any(fnmatchcase(library, pattern) for pattern in DRIVER_PATTERNS)


def read_binary(path: Path) -> Binary | None:
    """Returns None for a file that is not linked dynamically."""
    # pyelftools is slow to load, and a run with nothing to do does not need it.
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as file:
        try:
            elf = ELFFile(file)
            dynamic, table = elf.get_section_by_name(".dynamic"), elf.get_section_by_name(".dynstr")
            if not (isinstance(dynamic, DynamicSection) and table):
                return None
            tags, strings = list(dynamic.iter_tags()), table.data()
            is_program = elf.get_section_by_name(".interp") is not None
        except ELFError:
            return None

    def read_texts(kind: str) -> list[str]:
        """pyelftools would replace the bytes of a path that are not UTF-8."""
        starts = (tag["d_val"] for tag in tags if tag["d_tag"] == kind)
        return [os.fsdecode(strings[start : strings.find(b"\0", start)]) for start in starts]

    run_path = ":".join(read_texts("DT_RUNPATH") or read_texts("DT_RPATH")).split(":")
    module = path.parent.name if path.name.startswith("__init__.") else path.name.partition(".")[0]
    is_module = os.fsencode(f"PyInit_{module}\0") in strings
    return Binary(read_texts("DT_NEEDED"), list(filter(None, run_path)), is_module, is_program)


def point_to_folder(binary: Path, folder: Path) -> str:
    """Returns the run path entry that leads from a binary to a folder, wherever both are moved."""
    relative = os.path.relpath(folder, binary.parent)
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def run_patchelf(path: Path, options: list[str], log: Log) -> None:
    log.run([programs.find("patchelf"), *options, path], f"cannot change {path.name}")


def set_run_path(path: Path, binary: Binary, folders: Iterable[str], log: Log, *, as_runpath: bool = False) -> None:
    """Sets an RPATH by default, as that also serves the libraries that the binary's libraries load."""
    run_path = list(dict.fromkeys(folders))
    if run_path != binary.run_path:
        kind = [] if as_runpath else ["--force-rpath"]
        # patchelf blanks the old run path when it sets another, but --remove-rpath would leave its text in the file.
        run_patchelf(path, [*kind, "--set-rpath", ":".join(run_path) or "$ORIGIN"], log)
