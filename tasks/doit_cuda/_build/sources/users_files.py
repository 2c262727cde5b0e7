"""Saves what the user has put into a folder that each build resets, and that `doit clean` removes.

A compiler's message leads to a copied or installed file, so people edit there. They also run programs there, which
leave results. Around each step we note the digest of every file; whatever differs later is the user's.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.log import Log
from ..._trace.inputs import is_litter
from ..plan import Build
from . import edits

# CMake, clangd and pytest keep these up by themselves.
_TOOLS_OWN = re.compile(
    r"(.*/)?((CMakeFiles|Testing/Temporary|\.cache/clangd|\.pytest_cache)/.*|install_manifest\w*\.txt|.*\.o\.d)"
)
SECONDS_TO_DIE = 1
_COMPILED_MAGIC = (b"\x7fELF", b"!<ar")


def is_compiled(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _COMPILED_MAGIC


def _list_files(top: Path) -> Iterator[str]:
    """The build folder may lie in tree/, and has a record of its own."""
    build_dir = os.path.realpath(top.with_name("build"))
    real_top = os.path.realpath(top)
    for folder, subfolders, names in os.walk(real_top):
        if ".git" in subfolders:  # a commit or a stash shows in the references
            names += [".git/HEAD", *(f".git/refs/{name}" for name in fs.walk(Path(folder, ".git/refs")))]
        if "pyvenv.cfg" in names or "CACHEDIR.TAG" in names:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not is_litter(name) and f"{folder}/{name}" != build_dir]
        yield from (f"{folder}/{name}".removeprefix(f"{real_top}/") for name in sorted(names))


class _Record(NamedTuple):
    digests: dict[str, str]
    #: This is false during a build, and after a kill. A file that is not listed may then be an output.
    is_complete: bool


class UsersFiles:
    """The user's files in some folders, by default those that a build starts afresh."""

    def __init__(self, build: Build, *folders: Path) -> None:
        self._build, self._folders = build, folders or build.own_folders

    @staticmethod
    def _record_file(folder: Path) -> Path:
        return folder.with_suffix(".digests")

    def _load_record(self, folder: Path) -> _Record:
        return _Record(*fs.load(self._record_file(folder)) or ({}, False))

    def _take_digests(self, folder: Path) -> dict[str, str]:
        names = (name for name in _list_files(folder) if not (is_litter(name) or _TOOLS_OWN.fullmatch(name)))
        paths = {name: f"{folder}/{name}" for name in names}
        digest = self._build.project.cache.digest
        return {name: digest(path) for name, path in paths.items() if not os.path.islink(path)}

    def find(self, folder: Path) -> list[str]:
        if not self._record_file(folder).exists():
            return []
        record = self._load_record(folder)
        killed_at = max(path.stat().st_mtime for path in (self._record_file(folder), *folder.parent.glob("*.events")))

        def is_the_users(name: str, digest: str) -> bool:
            path, is_known = f"{folder}/{name}", bool(record.digests.get(name))
            if record.digests.get(name) == digest or not os.path.isfile(path):
                return False
            if not (is_known or record.is_complete) and os.path.getmtime(path) < killed_at + SECONDS_TO_DIE:
                return False
            return not ((is_known or name.endswith(".o")) and is_compiled(path))  # it was only built again by hand

        digests = self._take_digests(folder) if record.digests or record.is_complete else {}
        names = (name for name, digest in digests.items() if is_the_users(name, digest))
        return list(dict.fromkeys(re.sub(r"((^|/)\.git)/.*", r"\1", name) for name in names))

    def move_aside(self) -> list[str]:
        """Returns messages that say where the files are now."""
        shown, messages = self._build.project.shown, []
        for folder in self._folders:
            names, backup = self.find(folder), edits.name_backup_folder(self._build)
            for name in names:
                (backup / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).rename(backup / name)
            if names:
                listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
                messages.append(f"your files in {shown(folder)} ({listed}) were moved to {shown(backup)}")
        return messages

    def save(self, log: Log) -> None:
        """Call this before the folders may be reset."""
        for message in self.move_aside():
            log.say(f"warning: {message}; only an edit of the source is built")
        self.note_start()

    def note_start(self) -> None:
        for folder in self._folders:
            fs.save(self._record_file(folder), _Record(self._take_digests(folder), is_complete=False))

    def note_end(self, is_ours: Callable[[str], bool] = lambda path: True) -> None:
        """`is_ours` tells whether it was a tool of ours that changed a path since the last note."""
        for folder in self._folders:
            before, digests = self._load_record(folder).digests, self._take_digests(folder)
            for name in digests:
                if not is_ours(f"{folder}/{name}"):
                    digests[name] = before.get(name, "")
            fs.save(self._record_file(folder), _Record(digests, is_complete=True))

    @contextmanager
    def saved_first(self, log: Log) -> Iterator[None]:
        """Surrounds work that may reset the folders."""
        self.save(log)
        try:
            yield
        finally:
            self.note_end()

    @contextmanager
    def left_in_place(self) -> Iterator[None]:
        """Surrounds a tool that only adds to the folders."""
        users_paths = {f"{folder}/{name}" for folder in self._folders for name in self.find(folder)}
        try:
            yield
        finally:
            self.note_end(lambda path: path not in users_paths)
