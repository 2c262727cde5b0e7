"""Gives installed programs and libraries the run paths by which they find their libraries, outside .work/."""

import mmap
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._core import fs
from .._core.libraries import locate_libraries
from .._core.log import Log
from .._core.process import capture
from .dynamic_linking import Binary, comes_with_driver, point_to_folder, read_binary, set_run_path
from .environment import all_dependencies
from .plan import Build

_CARRIED = "doit-cuda"
_SHARED_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_NAME_OF_LIBRARY = re.compile(rb"(lib[\w.+-]{1,100}\.so[.\d]*)\0")


@contextmanager
def writable(path: Path) -> Iterator[None]:
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode | stat.S_IWUSR)
    try:
        yield
    finally:
        path.chmod(mode)


def holds(path: Path, text: bytes) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0


def _is_part_of(library: Path, name: str) -> bool:
    """cuDNN puts the names of its parts together at run time, such as libcudnn_graph from libcudnn."""
    stem = library.name.partition(".")[0]
    return name.startswith((f"{stem}_", f"{stem}-"))


def _list_loaded_later(library: Path) -> list[Path]:
    """Returns the libraries beside this one that it may open at run time, as NVRTC opens libnvrtc-builtins."""
    if not holds(library.resolve(), b"dlopen\0"):
        return []
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        named = set(map(os.fsdecode, _NAME_OF_LIBRARY.findall(content)))
    beside = (path for path in sorted(library.parent.iterdir()) if _SHARED_LIBRARY.fullmatch(path.name))
    chosen = (path for path in beside if path.name in named or _is_part_of(library, path.name))
    return [path for path in chosen if path.is_file() and not comes_with_driver(path.name)]


class RunPaths:
    """A library in the prefix is found relative to the binary, and a library of the machine's where it is."""

    def __init__(self, build: Build, prefix: Path, installed: Sequence[Path], log: Log) -> None:
        self._build, self._log = build, log
        # Of two libraries with one name, the deeper is a stub or a private variant, as in lib/stubs/.
        deepest_first = sorted(installed, key=lambda path: -len(path.parts))
        self._installed = {path.name: path for path in deepest_first if _SHARED_LIBRARY.fullmatch(path.name)}
        self._folder_of_copies = prefix / "lib" / _CARRIED / build.name
        #: The copy of each library that was carried, by the original's real path.
        self._copies: dict[Path, Path] = {}
        built = (each.build_dir / name for each in (build, *build.needs) for name in fs.walk(each.build_dir))
        folders = [str(path.parent) for path in built if _SHARED_LIBRARY.fullmatch(path.name)]
        folders += all_dependencies(build).libs
        if build.compilers.supplied_folder:
            folders.append(f"{build.compilers.supplied_folder}/lib")
        if not build.toolkit.lib.is_relative_to("/usr/lib"):
            folders.append(str(build.toolkit.lib))
        folders += (str(path.parent) for path in self._installed.values())  # last, as they hold the user's files too
        self._search_path = list(dict.fromkeys(folders))

    def mend(self, files: Sequence[Path]) -> None:
        binaries = {path: binary for path in files if (binary := read_binary(path))}
        for path, binary in binaries.items():
            self._mend(path, binary)
        for path in binaries:
            if not _SHARED_LIBRARY.fullmatch(path.name):  # a module may count on what its program has loaded
                self._check_program(path)

    def _check_program(self, program: Path) -> None:
        result = capture(["env", "-u", "LD_LIBRARY_PATH", "ldd", program])
        missing = [name for name in re.findall(r"(\S+) => not found", result.text) if not comes_with_driver(name)]
        if missing:
            fact = f"{self._build.project.shown(program)} does not find {', '.join(missing)}"
            self._log.say(f"warning: {fact}; add its package to the recipe, or its folder to LD_LIBRARY_PATH")

    def _is_in_work(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._build.project.work.resolve())

    def _is_in_cache(self, path: str) -> bool:
        """The user may empty the cache at any time, and other users may be unable to read it."""
        return Path(os.path.realpath(path)).is_relative_to(self._build.project.shared_cache.resolve())

    def _point_to_library(self, path: Path, library: str) -> str:
        return point_to_folder(path.resolve(), self._installed[library].parent.resolve())

    def _mend(self, path: Path, binary: Binary) -> None:
        in_prefix, elsewhere = [], []
        for name, library in locate_libraries([path], self._search_path).items():
            if comes_with_driver(name):
                continue
            is_supplied = os.path.dirname(library) in self._search_path
            is_downloaded = is_supplied and self._is_in_cache(library)
            if name not in self._installed and (is_downloaded or self._is_in_work(library)):
                self._carry(name, Path(library))
            if name in self._installed:
                in_prefix.append(self._point_to_library(path, name))
                self._replace_earlier_copy(name)
            # A downloaded library may load a file whose name nothing tells.
            if is_downloaded or (is_supplied and name not in self._installed):
                elsewhere.append(os.path.dirname(library))
        # A program may load a library later, by its name.
        named = (name for name in self._installed if name != path.name and holds(path, os.fsencode(f"{name}\0")))
        parts = (name for name in self._installed if _is_part_of(path, name))
        in_prefix += (self._point_to_library(path, name) for name in (*named, *parts))
        kept = [folder for folder in binary.run_path if not (folder.startswith("/") and self._is_in_work(folder))]
        in_prefix.sort(key=lambda folder: _CARRIED not in folder)
        with writable(path):
            set_run_path(path, binary, [*in_prefix, *kept, *elsewhere], self._log)

    def _replace_earlier_copy(self, name: str) -> None:
        """The loader would find the copy of an earlier install before the library that a rule installs now."""
        copy = self._folder_of_copies / name
        if os.path.lexists(copy) and copy != self._installed[name]:
            with fs.replacing(copy) as scratch:
                scratch.symlink_to(os.path.relpath(self._installed[name], copy.parent))

    def _carry(self, name: str, library: Path) -> None:
        """Copies a library that no rule installs, to a folder in which it replaces none of the user's."""
        copy = self._installed[name] = self._folder_of_copies / name
        first_copy = self._copies.setdefault(library.resolve(), copy)
        if first_copy != copy:  # another name of the same file
            with fs.replacing(copy) as scratch:
                scratch.symlink_to(first_copy.name)
            return
        with fs.replacing(copy) as scratch:
            shutil.copy(library, scratch)
        linked = locate_libraries([library], self._search_path)  # the loader chooses the folders of these
        for other in _list_loaded_later(library):
            if other.name not in self._installed and other.name not in linked:
                self._carry(other.name, other)
        self.mend([copy])
