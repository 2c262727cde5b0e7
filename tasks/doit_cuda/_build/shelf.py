"""The build cache: files under a key, each set with the inputs that it was made from.

It is looked up in two steps. The key, from what is known beforehand, gives a few entries; one is taken if all its
inputs are the same here. An entry is one zip file, named by its key and its own checksum and written in one step,
so writers need no lock. Whatever is wrong with the cache makes it a miss.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import stat
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._project.recipe import leaves
from .._trace.seen import ABOUT_PATHS, CONTENT, EXISTENCE, LISTINGS, OUTPUT, Seen, World
from . import places
from .plan import Build

_FORMAT = 1
_MANIFEST = "manifest.json"
_ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.zip")
_MOST_CANDIDATES = 16
_ABANDONED = 24 * 3600  # seconds after which a half-written entry has no writer
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


class _Manifest(NamedTuple):
    #: Where it was made.
    places: dict[str, str]
    #: The places that a binary names, which must therefore be the same.
    bound: list[str]
    seen: Seen
    notes: list[str]


class Restored(NamedTuple):
    seen: Seen
    files: list[Path]
    #: Keys that were stored with it.
    notes: list[str]


class Shelf:
    def __init__(self, build: Build, env: Callable[[], Mapping[str, str]]) -> None:
        self._project, self._env = build.project, env
        self._folder = build.project.build_cache
        self.places = places.of(build)
        #: Why each entry that `restore` tried did not fit.
        self.misses: list[str] = []
        self._to_labels = places.Move(self.places, places.labels(self.places))
        self._from_labels = places.Move(places.labels(self.places), self.places)

    @property
    def is_open(self) -> bool:
        return self._folder is not None

    def world(self, outputs: Iterable[str] = ()) -> World:
        """One whose states are the same wherever the project is."""
        return World(self._project, self._env, outputs, self._to_labels)

    def _name(self, key: object) -> str:
        text = json.dumps([_FORMAT, os.uname().machine, key], sort_keys=True, ensure_ascii=False)
        return fs.digest(os.fsencode(self._to_labels(text)))

    def _portable(self, key: str) -> str:
        return key[0] + self._to_labels(key[1:]) if key[0] in ABOUT_PATHS else key

    def _local(self, key: str) -> str:
        return key[0] + self._from_labels(key[1:]) if key[1:2] == "<" else key

    def restore(self, key: object, into: Path, prepare: Callable[[], None] = lambda: None) -> Restored | None:
        """`prepare` is called once an entry is known to fit."""
        if not self._folder:
            return None
        with suppress(OSError):
            entries = sorted(self._folder.glob(f"{self._name(key)}-*.zip"), key=_age)
            for path in entries[:_MOST_CANDIDATES]:
                try:
                    if restored := self._try(path, into, prepare):
                        with suppress(OSError):
                            os.utime(path)  # it was used last, so it goes last
                        return restored
                except _DAMAGE as error:
                    self.misses.append(f"{path} cannot be read: {error}")
                    if not isinstance(error, OSError):
                        with suppress(OSError):
                            path.unlink()
        return None

    def _try(self, path: Path, into: Path, prepare: Callable[[], None]) -> Restored | None:
        with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            manifest = _Manifest(**json.loads(archive.read(_MANIFEST)))
            if moved := [label for label in manifest.bound if self.places.get(label) != manifest.places[label]]:
                self.misses.append(f"a binary in it holds the path {manifest.places[moved[0]]}")
                return None
            seen = {self._local(key): state for key, state in manifest.seen.items()}
            outputs = [key[1:] for key in seen if key[0] == OUTPUT]
            inputs = {key: state for key, state in seen.items() if key[0] != OUTPUT}
            here = self.world(outputs)
            if changed := next(here.changed(inputs), None):
                self.misses.append(here.describe(changed, inputs[changed]))
                return None
            inputs = World(self._project, self._env, outputs).states(inputs)
            if not path.stem.endswith(_checksum(file)):
                raise ValueError("its checksum is wrong")
            prepare()
            files = self._unpack(archive, into, places.Move(manifest.places, self.places))
        return Restored(inputs, files, [self._local(key) for key in manifest.notes])

    def _unpack(self, archive: zipfile.ZipFile, into: Path, move: places.Move) -> list[Path]:
        files = []
        members = [member for member in archive.infolist() if member.filename != _MANIFEST]
        # Links come last, so that nothing is written through one.
        for member in sorted(members, key=lambda member: stat.S_ISLNK(member.external_attr >> 16)):
            name, mode = member.filename.removeprefix("files/"), member.external_attr >> 16
            path = into / name
            if leaves(name) or not path.parent.resolve().is_relative_to(into.resolve()):
                raise ValueError(f"{name} leaves the folder")
            content = archive.read(member)
            if b"\0" not in content:
                content = os.fsencode(move(os.fsdecode(content)))
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISDIR(mode):
                path.mkdir(exist_ok=True)
                continue
            path.unlink(missing_ok=True)
            if stat.S_ISLNK(mode):
                path.symlink_to(os.fsdecode(content))
            else:
                path.write_bytes(content)
                path.chmod(mode & 0o755 | 0o600)
            files.append(path)
        return files

    def store(self, key: object, seen: Seen, top: Path, files: Iterable[Path], notes: Iterable[str] = ()) -> set[str]:
        """`files` are below `top`. Returns the labels of the places that the entry is bound to."""
        if not self._folder:
            return set()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            scratch = self._folder / f".{os.urandom(8).hex()}.partial"
            try:
                with open(scratch, "w+b") as file:
                    bound = self._pack(file, seen, top, files, notes)
                    name = f"{self._name(key)}-{_checksum(file)}.zip"
                scratch.replace(self._folder / name)
            finally:
                scratch.unlink(missing_ok=True)
            self._trim(self._folder)
            return bound
        return set()

    def _pack(
        self, file: io.BufferedRandom, seen: Seen, top: Path, files: Iterable[Path], notes: Iterable[str]
    ) -> set[str]:
        # Such a path may be written with escapes, which we would not know again.
        bound = {label for label, path in self.places.items() if not places.PLAIN.fullmatch(path)}
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(files):
                mode = path.lstat().st_mode
                content = b""
                if not stat.S_ISDIR(mode):
                    content = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else path.read_bytes()
                if b"\0" in content:
                    bound |= places.held_by(content, self.places)
                member = zipfile.ZipInfo(f"files/{path.relative_to(top)}")
                member.external_attr = mode << 16
                archive.writestr(member, content)
            manifest = _Manifest(self.places, sorted(bound), self._for_anywhere(seen), [*map(self._portable, notes)])
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest._asdict(), sort_keys=True))
        return bound

    def _for_anywhere(self, seen: Seen) -> Seen:
        anywhere = self.world(key[1:] for key in seen if key[0] == OUTPUT)
        above = {str(parent) for path in self.places.values() for parent in Path(path).parents}
        found = {}
        for key, state in seen.items():
            if not (key[0] == EXISTENCE and key[1:] in above):  # tools look at each folder on the way to the project
                holds_no_path = key[0] in (CONTENT, OUTPUT, *LISTINGS)
                found[self._portable(key)] = state if holds_no_path else anywhere.state(key)
        return found

    def _trim(self, folder: Path) -> None:
        """The entries that were used longest ago go first."""
        room = self._project.settings.build_cache_size
        for path in sorted(folder.iterdir(), key=_age):
            with suppress(OSError):
                if _ENTRY.fullmatch(path.name):
                    if (size := path.stat().st_size) > room:
                        path.unlink()
                    else:
                        room -= size
                elif re.fullmatch(r"\.[0-9a-f]{16}\.partial", path.name) and _age(path) > _ABANDONED:
                    path.unlink()


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:  # another writer has just removed it
        return float("inf")


def _checksum(file: io.BufferedIOBase) -> str:
    file.seek(0)
    total = hashlib.sha256()
    while block := file.read(1 << 20):
        total.update(block)
    return total.hexdigest()[:32]
