"""Reads and changes the ELF files of a package: which libraries each needs, and where it looks for them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .._core.log import Log
from .._store import programs
from .wheel_file import list_files


class Binary(NamedTuple):
    #: The names of the shared libraries that the file links.
    needs: list[str]
    run_path: list[str]
    #: Whether Python can import the file.
    is_module: bool
    is_program: bool


class NeededVersion(NamedTuple):
    """A symbol version, such as GLIBC_2.28, that a binary asks of a library."""

    library: str
    name: str
    #: The binary's symbols refer to the version by this.
    number: int
    #: Where its entry is in the file.
    offset: int


def find_binaries(tree: Path) -> dict[str, Binary]:
    """Returns the dynamically linked files by name. Object files and cubins are not among them."""
    binaries = {name: _read_binary(tree / name) for name in list_files(tree)}
    return {name: binary for name, binary in binaries.items() if binary}


def _read_binary(path: Path) -> Binary | None:
    # pyelftools is slow to load, and a run with nothing to do does not need it.
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    module = path.parent.name if path.name.startswith("__init__.") else path.name.partition(".")[0]
    with open(path, "rb") as file:
        try:
            elf = ELFFile(file)
            dynamic = elf.get_section_by_name(".dynamic")
            if not isinstance(dynamic, DynamicSection):
                return None
            tags = list(dynamic.iter_tags())
            symbols = elf.get_section_by_name(".dynstr")
            is_module = bool(symbols and os.fsencode(f"PyInit_{module}\0") in symbols.data())
            is_program = elf.get_section_by_name(".interp") is not None
        except ELFError:
            return None
    needs = [getattr(tag, "needed", "") for tag in tags]
    run_path = ":".join(getattr(tag, "runpath", "") or getattr(tag, "rpath", "") for tag in tags).split(":")
    return Binary(list(filter(None, needs)), list(filter(None, run_path)), is_module, is_program)


def list_undefined_symbols(path: Path) -> list[str]:
    with open_section(path, ".dynsym") as table:
        return [symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] == "SHN_UNDEF"] if table else []


def list_needed_versions(path: Path) -> Iterator[NeededVersion]:
    with open_section(path, ".gnu.version_r") as section:
        start = section["sh_offset"] if section else 0
        for library, versions in section.iter_versions() if section else ():
            offset = start + library["vn_aux"]
            for version in versions:
                yield NeededVersion(library.name, version.name, version["vna_other"], offset)
                offset += version["vna_next"]
            start += library["vn_next"]


@contextmanager
def open_section(path: Path, name: str) -> Iterator[Any]:
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as file:
        yield ELFFile(file).get_section_by_name(name)


def run_patchelf(path: Path, options: list[str], log: Log) -> None:
    log.run([programs.find("patchelf"), *options, path], f"cannot change {path.name}")


def set_run_path(path: Path, binary: Binary, folders: Iterable[str], log: Log) -> None:
    run_path = list(dict.fromkeys(folders))
    if run_path != binary.run_path:
        # patchelf blanks the old run path when it sets another, but --remove-rpath would leave its text in the file.
        run_patchelf(path, ["--force-rpath", "--set-rpath", ":".join(run_path) or "$ORIGIN"], log)
