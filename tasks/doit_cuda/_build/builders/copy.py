"""What make, Python and plain commands share: they build in a private copy of the source."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from ..._core import fs
from ..._core.cache import MISSING
from ..._core.log import Log
from ..._trace.seen import (
    ABOUT_PATHS,
    CONTENT,
    EXISTENCE,
    OUTPUT,
    SOURCES,
    Seen,
    World,
    is_document,
    is_litter,
    path_of,
)
from ..environment import for_tools, supplied
from ..ledger import Ledger
from ..plan import Build
from .builder import Configured

_COMPILED = (b"\x7fELF", b"!<ar")


class InCopy:
    def __init__(self, build: Build) -> None:
        self.build = build
        self.folder = build.build_dir / build.recipe.subdir
        self._manifest = build.variant_dir / "copied.json"
        self._inside = f"{build.build_dir}/"
        self._source: Seen = {}

    def environment(self) -> dict[str, str]:
        return for_tools(self.build, "make")

    def description(self) -> object:
        raise NotImplementedError

    def configure(self, log: Log) -> Configured:
        return Configured({})

    def basis(self) -> object:
        return [self.description(), supplied(self.build).id]

    def given(self) -> Collection[str]:
        return ()

    def is_as_laid_out(self, path: str, world: World) -> bool:
        original = self.build.source / os.path.relpath(path, self.build.build_dir)
        return world.state(CONTENT + path) == world.state(f"{CONTENT}{original}")

    def empty(self) -> None:
        self._manifest.unlink(missing_ok=True)
        fs.remove(self.build.build_dir)
        fs.remove(self.build.install_dir)

    def obsolete(self, ledger: Ledger) -> set[str]:
        return set()

    def forget(self, outputs: Collection[str]) -> None:
        """The tools never see the source."""

    def keeps_times(self, path: str) -> bool:
        return path.startswith(self._inside)

    def install(self, log: Log) -> Seen:
        """Its own targets or commands install to {prefix}, if at all. The build folder is searched too."""
        return {}

    def _is_copied(self, entry: os.DirEntry[str]) -> bool:
        return True

    def _link_repository(self, original: Path, copy: Path) -> None:
        """So that `git describe` finds the repository of the source or the submodule, and not the one around it."""
        if (original / ".git").exists() and not os.path.lexists(copy / ".git"):
            (copy / ".git").symlink_to(original / ".git")

    def _entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            is_folder = entry.is_dir(follow_symlinks=False)
            if (
                is_litter(entry.name)
                or Path(entry.path) in self.build.project.own_folders
                or not self._is_copied(entry)
            ):
                continue
            if not (is_folder and fs.is_no_source(os.listdir(entry.path))):
                yield entry
                yield from self._entries(Path(entry.path)) if is_folder else ()

    def lay_out(self) -> None:
        """A file is copied when its content changes or its copy is gone, so that make sees no other new time."""
        source, copy = self.build.source, self.build.build_dir
        world = World(self.build.project)
        before = fs.load(self._manifest) or {}
        self._source = world.states([f"{SOURCES}{source}"])
        wanted = {}
        for entry in self._entries(source):
            name = entry.path.removeprefix(f"{source}/")
            is_folder = entry.is_dir(follow_symlinks=False)
            key = (EXISTENCE if entry.is_symlink() else SOURCES if is_folder else CONTENT) + entry.path
            if not is_document(entry.name):
                self._source[key] = world.state(key)
            wanted[name] = "folder" if is_folder else world.state(key)
            if entry.is_symlink():  # its copy skips the links on the way
                wanted[name] += f" to {os.path.realpath(entry)}"
        # A job may have put a link in a folder's place, and nothing is to be written or removed through it.
        for name in sorted(name for name, state in before.items() if state == "folder"):
            if (copy / name).is_symlink() or (copy / name).is_file():
                (copy / name).unlink()
        for name in sorted(before.keys() - wanted.keys(), reverse=True):
            fs.remove(copy / name)
        copy.mkdir(exist_ok=True)
        for name, state in wanted.items():
            if before.get(name) != state or not os.path.lexists(copy / name):
                # Only an edit gets a new time. With one, a file that a rule makes would pass for made already.
                self._copy(source / name, copy / name, is_edit=bool(before) and before.get(name) != state)
        self._link_repository(source, copy)
        if wanted != before:
            fs.save(self._manifest, wanted)

    def _copy(self, original: Path, copy: Path, *, is_edit: bool) -> None:
        fs.remove(copy)
        if original.is_symlink():
            # Never into the source, where the build could write through it.
            target, source = original.resolve(), self.build.source.resolve()
            inside = target.is_relative_to(source)
            copy.symlink_to(os.path.relpath(target, original.parent.resolve()) if inside else target)
        elif original.is_dir():
            copy.mkdir()
            self._link_repository(original, copy)
        elif original.is_file():
            status = original.stat()
            shutil.copyfile(original, copy)
            copy.chmod(status.st_mode | 0o200)
            with open(copy, "rb") as file:
                is_compiled = file.read(4) in _COMPILED
            # What someone compiled by hand is made again, if there is a rule for it.
            if is_compiled:
                os.utime(copy, (1, 1))
            elif not is_edit:
                now = time.time_ns()
                os.utime(copy, ns=(status.st_mtime_ns if status.st_mtime_ns <= now else now - 10**9,) * 2)

    def in_terms_of_the_source(self, seen: Seen, world: World) -> Seen:
        copy, source = f"{self.build.build_dir}/", f"{self.build.source}/"
        made = {key[1:] for key in seen if key[0] == OUTPUT}
        originals = [
            key[0] + (source + f"{path_of(key)}/"[len(copy) :]).rstrip("/") + key[1 + len(path_of(key)) :]
            for key in seen
            if key[0] in ABOUT_PATHS and key[0] != OUTPUT and f"{path_of(key)}/".startswith(copy)
            if path_of(key) not in made
        ]
        copies = (f"{CONTENT}{copy}{key[1 + len(source) :]}" for key in self._source if key[0] == CONTENT)
        present = {key: state for key in copies if (state := world.state(key)) != MISSING}
        return seen | present | world.states(originals) | self._source
