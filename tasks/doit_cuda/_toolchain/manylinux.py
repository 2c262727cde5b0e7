"""Makes the supplied compiler link as manylinux's own compilers do, for wheels and bundles.

A binary takes from the system's shared libstdc++ all that manylinux_2_28 promises to be there, and carries only the
newer symbols, from a static archive. So it runs on an old system, and shares one exception runtime, one locale and one
std::cout with torch and every other library in its process.
"""

import io
import os
import re
import shlex
import shutil
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .._core import fs
from .._core.errors import Error
from .._core.process import Command, capture
from .._project.project import Project
from .._store.folders import find_shared, make_shared, scratch_folder
from .._store.keys import digest_of
from .supplied_compiler import GLIBC, PROGRAMS

TAG = f"manylinux_{GLIBC.replace('.', '_')}"
# These are the newest symbol versions that auditwheel's policy allows for the tag.
_NEWEST_VERSIONS = {"GLIBC": GLIBC, "GLIBCXX": "3.4.24", "CXXABI": "1.3.11", "GCC": "7.0.0", "ZLIB": "1.2.9"}
_EXPORTING_ARCHIVE = "libstdc++_exported.a"
#: With these options, a library can export the new symbols for others. Otherwise each binary keeps its own hidden.
EXPORTING_LIBRARIES = ("-l:libstdc++.so.6", f"-l:{_EXPORTING_ARCHIVE}")
_DRIVERS = ("gcc", "cc", "g++", "c++")
# From GCC 13 on, <iostream> names this symbol and leaves it to the library to construct std::cout. An old one does not.
_STREAMS_SYMBOL = "_ZSt21ios_base_library_initv"
_STREAMS_SOURCE = f"""\
#include <ios>
static std::ios_base::Init streams __attribute__((init_priority(101)));
extern "C" void {_STREAMS_SYMBOL}() {{}}
"""

# An Elf64_Sym after its name: binding and type, visibility, section, value and size.
_SYMBOL = struct.Struct("<BBHQQ")
_SYMBOL_NAME_SIZE = 4
_GLOBAL_BINDING, _TYPE_MASK, _HIDDEN = 0x10, 0x0F, 2
# An entry of .gnu.version. With the bit, a symbol serves the libraries that ask for its version, but no new object.
_VERSION, _NOT_DEFAULT = struct.Struct("<H"), 0x8000
_ARCHIVE_MAGIC, _MEMBER_HEADER = b"!<arch>\n", struct.Struct("48x10s2x")


def is_too_new(symbol_version: str) -> bool:
    """Whether a version such as GLIBCXX_3.4.29 rules out the tag."""

    def parse(version: str) -> list[int]:
        return [int(number) for number in version.split(".")]

    match = re.fullmatch(r"([A-Z]+)_(\d+(\.\d+)*)", symbol_version)
    return bool(match and match[1] in _NEWEST_VERSIONS and parse(match[2]) > parse(_NEWEST_VERSIONS[match[1]]))


def _name_folder(compiler_folder: Path) -> str:
    return f"{TAG}-{digest_of(str(compiler_folder))[:12]}"


def find(project: Project, compiler_folder: Path) -> Path | None:
    return next(iter(find_shared(project, "compilers", _name_folder(compiler_folder))), None)


def install(project: Project, compiler_folder: Path) -> Path:
    """Returns a folder with the same programs as the compiler's. Its gcc and g++ look in its own lib/ first."""

    def fill(folder: Path) -> None:
        _write_libraries(compiler_folder, folder / "lib")
        _write_programs(compiler_folder, folder)

    return make_shared(project, "compilers", _name_folder(compiler_folder), fill)


def list_new_symbols(compiler: str) -> set[str]:
    """Returns the symbols that the g++ from `install` can add to an old libstdc++."""
    return {name for name, _ in _list_definitions(Path(compiler).parent.parent / "lib" / _EXPORTING_ARCHIVE)}


def _write_programs(compiler_folder: Path, folder: Path) -> None:
    """Only a wrapper comes before every -L of a build, and a conda package has a libstdc++.so in its folder."""
    (folder / PROGRAMS).mkdir()
    for program in (compiler_folder / PROGRAMS).iterdir():
        path = folder / PROGRAMS / program.name
        if program.name in _DRIVERS:
            command = shlex.join([str(program), f"-L{folder}/lib"])
            fs.write(path, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'), mode=0o755)
        else:
            path.symlink_to(program)


def _write_libraries(compiler_folder: Path, lib: Path) -> None:
    programs = compiler_folder / PROGRAMS
    libstdcxx, libgcc_s, archive = lib / "libstdc++.so.6", lib / "libgcc_s.so.1", lib / "libstdc++_nonshared.a"

    def locate(name: str) -> Path:
        return Path(_run([programs / "g++", f"-print-file-name={name}"]).strip())

    lib.mkdir()
    for library in (libstdcxx, libgcc_s):
        _run([programs / "strip", "--strip-debug", compiler_folder / "lib" / library.name, "-o", library])
    _run([programs / "strip", "--strip-debug", locate("libstdc++.a"), "-o", archive])
    _withdraw_new_symbols(libstdcxx, archive)
    _withdraw_new_symbols(libgcc_s, locate("libgcc.a"))
    _drop_definitions(archive, {_STREAMS_SYMBOL, *(name for name, _, _ in _list_exports(libstdcxx))})
    with scratch_folder(lib / "streams") as scratch:
        (scratch / "streams.cpp").write_text(_STREAMS_SOURCE)
        _run([programs / "g++", "-O2", "-fPIC", "-c", scratch / "streams.cpp", "-o", scratch / "streams.o"])
        _run([programs / "ar", "q", archive, scratch / "streams.o"])
    _run([programs / "ranlib", archive])
    shutil.copyfile(archive, lib / _EXPORTING_ARCHIVE)
    _hide_definitions(archive)
    (lib / "libstdc++.so").write_text(f"GROUP ( {libstdcxx.name} {archive.name} )\n")
    (lib / "libgcc_s.so").write_text(f"GROUP ( {libgcc_s.name} -lgcc )\n")


def _run(command: Command) -> str:
    result = capture(command, timeout=300)
    if result.code:
        advice = "Run again, or set compiler=system."
        raise Error(f"cannot prepare the supplied compiler for {TAG}: {result.complaint}", advice)
    return result.text


def _withdraw_new_symbols(library: Path, archive: Path) -> None:
    """A new symbol that the archive lacks stays on offer, so that auditwheel sees its version."""
    in_archive = {name for name, _ in _list_definitions(archive)}
    content = bytearray(library.read_bytes())
    for name, version, offset in _list_exports(library):
        if is_too_new(version) and name in in_archive:
            _VERSION.pack_into(content, offset, _VERSION.unpack_from(content, offset)[0] | _NOT_DEFAULT)
    library.write_bytes(content)


def _drop_definitions(archive: Path, names: Collection[str]) -> None:
    """Turns the definitions of these symbols into references.

    The linker takes a member whole. A member that it takes for a new function would otherwise bring a second copy of
    old state, such as the id of a locale's facet.
    """
    content = bytearray(archive.read_bytes())
    for name, offset in _list_definitions(archive):
        if name in names:
            kind = _SYMBOL.unpack_from(content, offset)[0]
            _SYMBOL.pack_into(content, offset, _GLOBAL_BINDING | (kind & _TYPE_MASK), 0, 0, 0, 0)
    archive.write_bytes(content)


def _hide_definitions(archive: Path) -> None:
    content = bytearray(archive.read_bytes())
    for _, offset in _list_definitions(archive):
        kind, _, *place = _SYMBOL.unpack_from(content, offset)
        _SYMBOL.pack_into(content, offset, kind, _HIDDEN, *place)
    archive.write_bytes(content)


def _open_elf(content: bytes) -> Any:
    from elftools.elf.elffile import ELFFile  # slow to load, and a run with nothing to do does not need it

    return ELFFile(io.BytesIO(content))


def _list_exports(library: Path) -> Iterator[tuple[str, str, int]]:
    """Yields each symbol that a new object can link, with its version and the offset of its `_VERSION`."""
    content = library.read_bytes()
    elf = _open_elf(content)
    definitions = elf.get_section_by_name(".gnu.version_d").iter_versions()
    versions = {definition["vd_ndx"]: next(names).name for definition, names in definitions}
    start = elf.get_section_by_name(".gnu.version")["sh_offset"]
    for index, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
        offset = start + index * _VERSION.size
        (number,) = _VERSION.unpack_from(content, offset)
        if symbol["st_shndx"] != "SHN_UNDEF" and number in versions:
            yield symbol.name, versions[number], offset


def _list_definitions(archive: Path) -> Iterator[tuple[str, int]]:
    """Yields each global symbol that a member defines, with the offset of its `_SYMBOL`."""
    content = archive.read_bytes()
    end = len(_ARCHIVE_MAGIC)
    while end < len(content):
        size = int(_MEMBER_HEADER.unpack_from(content, end)[0])
        start = end + _MEMBER_HEADER.size
        end = start + size + size % 2
        is_object = content.startswith(b"\x7fELF", start)  # the index and the list of long names are members too
        table = is_object and _open_elf(content[start:end]).get_section_by_name(".symtab")
        if not table:
            continue
        for index in range(table["sh_info"], table.num_symbols()):  # the local symbols come first
            symbol = table.get_symbol(index)
            if symbol["st_shndx"] != "SHN_UNDEF":
                yield symbol.name, start + table["sh_offset"] + index * table["sh_entsize"] + _SYMBOL_NAME_SIZE
