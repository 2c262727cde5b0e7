"""Finds the ELF files of a package, and reads their symbols."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .._build.dynamic_linking import Binary, read_binary
from .wheel_file import list_files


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
    binaries = {name: read_binary(tree / name) for name in list_files(tree)}
    return {name: binary for name, binary in binaries.items() if binary}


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
    from elftools.elf.elffile import ELFFile  # slow to load

    with open(path, "rb") as file:
        yield ELFFile(file).get_section_by_name(name)
