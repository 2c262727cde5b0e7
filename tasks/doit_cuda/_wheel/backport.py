"""Lets a C++ library that was built elsewhere, such as one from conda-forge, load with manylinux's old libstdc++.

Such a library asks libstdc++ for a few functions by new versions. We link those functions into a small library in the
wheel, and have the binaries take them from there.
"""

import struct
from pathlib import Path
from typing import NamedTuple

from .._build.dynamic_linking import run_patchelf
from .._build.plan import Build
from .._core.log import Log
from .._store.folders import scratch_folder
from .._store.keys import digest_of
from .._toolchain import manylinux
from .binaries import find_binaries, list_needed_versions, open_section

# The start of an Elf64_Vernaux: the hash of its name, its flags with its number, and its name.
_NEEDED_VERSION = struct.Struct("<III")
# An entry of .gnu.version, which gives a symbol the number of its version.
_VERSION, _NO_VERSION = struct.Struct("<H"), 1


class _Backported(NamedTuple):
    symbols: list[str]
    #: The binary, which now asks for those symbols by no version.
    content: bytes


def backport(build: Build, tree: Path, folder: str, log: Log) -> str:
    """Returns the name of the library that was put in `folder` of the tree, or "" if no binary needs one."""
    if not build.compilers.supplied_folder:
        return ""
    candidates = {name: _drop_new_versions(tree / name) for name in find_binaries(tree)}
    too_new = {name: each for name, each in candidates.items() if each}
    available = manylinux.list_new_symbols(build.compilers.cxx.path) if too_new else set()
    mendable = {name: each for name, each in too_new.items() if available.issuperset(each.symbols)}
    if not mendable:
        return ""
    symbols = sorted({symbol for each in mendable.values() for symbol in each.symbols})
    library = tree / folder / f"libbackports-{digest_of(symbols)[:8]}.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(tree.with_suffix(".partial")) as scratch:
        (scratch / "exports").write_text(f"{{ global: {'; '.join(symbols)}; local: *; }};\n")
        command = [build.compilers.cxx.path, "-shared", "-s", "-o", str(library), f"-Wl,-soname,{library.name}"]
        command += ["-Xlinker", f"--version-script={scratch}/exports", "-Wl,--gc-sections"]
        command += [f"-Wl,--require-defined={symbol}" for symbol in symbols]
        log.run([*command, *manylinux.EXPORTING_LIBRARIES], f"cannot link {library.name}")
    for name, each in mendable.items():
        (tree / name).write_bytes(each.content)
        run_patchelf(tree / name, ["--add-needed", library.name], log)
    return library.name


def _drop_new_versions(path: Path) -> _Backported | None:
    """The loader checks each version that a binary lists, used or not. So a new one becomes a repeat of an old one."""
    versions = [version for version in list_needed_versions(path) if version.library == "libstdc++.so.6"]
    new = {version.number: version for version in versions if manylinux.is_too_new(version.name)}
    old = next((version for version in versions if version.number not in new), None)
    if not (new and old):
        return None
    content = bytearray(path.read_bytes())
    old_hash, _, old_name = _NEEDED_VERSION.unpack_from(content, old.offset)
    for version in new.values():
        _, flags_and_number, _ = _NEEDED_VERSION.unpack_from(content, version.offset)
        _NEEDED_VERSION.pack_into(content, version.offset, old_hash, flags_and_number, old_name)
    symbols = []
    with open_section(path, ".dynsym") as table, open_section(path, ".gnu.version") as numbers:
        for index in range(table.num_symbols()):
            offset = numbers["sh_offset"] + index * _VERSION.size
            if _VERSION.unpack_from(content, offset)[0] in new:
                _VERSION.pack_into(content, offset, _NO_VERSION)
                symbols.append(table.get_symbol(index).name)
    return _Backported(symbols, bytes(content)) if symbols else None
