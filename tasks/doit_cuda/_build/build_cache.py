"""The build cache: sets of files under a key, each set with the inputs that it was made from.

A lookup has two steps. The key, from what is known beforehand, gives a few entries; an entry is taken if all its
inputs are the same here. An entry is one zip file, named by its key and its own checksum and written in one step,
so writers need no lock. Whatever is wrong with the cache makes the lookup a miss.
"""

import json
import os
import stat
import time
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .._core import fs
from .._core.cache_folder import trim, unique_name_in
from .._project.recipe import leaves
from .._trace.inputs import LISTING_KINDS, PATH_KINDS, Input, Kind, Snapshot, States, from_rows, paths_of, to_rows
from .device_code import may_hide_texts
from .plan import Build
from .relocation import (
    MOVABLE_ROOTS,
    PLAIN_PATH,
    Relocation,
    find_roots_in,
    is_cmakes_own,
    list_roots,
    may_hold_in_pieces,
)

_FORMAT = 4
_MANIFEST = "manifest.json"
_MOST_CANDIDATES = 16
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


class _Manifest(NamedTuple):
    #: The folders in which the entry was made.
    roots: dict[str, str]
    #: The labels of the roots that a file names, which must therefore be the same.
    fixed_roots: list[str]
    #: The names of the files that the build removed.
    removed: list[str]
    states: list[list[str]]
    marked_inputs: list[list[str]]


class Restored(NamedTuple):
    states: States
    #: With the folders.
    files: list[Path]
    #: Some inputs that the writer of the entry wants back.
    marked_inputs: set[Input]


class BuildCache:
    def __init__(self, build: Build, env: Mapping[str, str]) -> None:
        self._project, self._env = build.project, env
        self._folder = build.project.build_cache
        self.roots = list_roots(build)
        #: Why each entry that `restore` tried did not fit.
        self.misses: list[str] = []
        labels = {label: label for label in self.roots}
        self._to_labels = Relocation(self.roots, labels)
        self._from_labels = Relocation(labels, self.roots)

    def take_portable_snapshot(self, outputs: Iterable[str] = ()) -> Snapshot:
        """Its states are the same wherever the project is."""
        return Snapshot(self._project, lambda: self._env, outputs, self._to_labels)

    def _digest_key(self, key: object) -> str:
        text = json.dumps([_FORMAT, os.uname().machine, key], sort_keys=True, ensure_ascii=False)
        return fs.digest(os.fsencode(self._to_labels(text)))

    def _to_portable_rows(self, states: States) -> list[list[str]]:
        def to_portable(each: Input) -> Input:
            return each._replace(path=self._to_labels(each.path)) if each.kind in PATH_KINDS else each

        return sorted(to_rows((to_portable(each), state) for each, state in states.items()))

    def _from_portable_rows(self, rows: list[list[str]]) -> States:
        def to_local(each: Input) -> Input:
            return each._replace(path=self._from_labels(each.path)) if each.path.startswith("<") else each

        return {to_local(each): state for each, state in from_rows(rows)}

    def restore(self, key: object, into: Path, make_room: Callable[[], bool] = lambda: True) -> Restored | None:
        """`make_room` is called once an entry is known to fit, and may still refuse it."""
        if not self._folder:
            return None
        with suppress(OSError):
            entries = sorted(self._folder.glob(f"{self._digest_key(key)}-*.zip"), key=_age)
            for path in entries[:_MOST_CANDIDATES]:
                try:
                    restored = self._restore_entry(path, into, make_room)
                except _DAMAGE as error:
                    self.misses.append(f"{path} cannot be read: {error}")
                    if not isinstance(error, OSError):
                        with suppress(OSError):
                            path.unlink()
                    continue
                if restored:
                    with suppress(OSError):
                        os.utime(path)  # it was used last, so it is removed last
                    return restored
        return None

    def _restore_entry(self, path: Path, into: Path, make_room: Callable[[], bool]) -> Restored | None:
        with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            manifest = _Manifest(**json.loads(archive.read(_MANIFEST)))
            for label in manifest.fixed_roots:
                if self.roots.get(label) != manifest.roots[label]:
                    self.misses.append(f"its files hold the path {manifest.roots[label]}, and work only there")
                    return None
            states = self._from_portable_rows(manifest.states)
            outputs = paths_of(states, Kind.OUTPUT)
            inputs = {each: state for each, state in states.items() if each.kind is not Kind.OUTPUT}
            here = self.take_portable_snapshot(outputs)
            changed = next(here.changed(inputs), None)
            if changed:
                self.misses.append(here.describe_change(changed, inputs[changed]))
                return None
            local_states = Snapshot(self._project, lambda: self._env, outputs).states(inputs)
            if not path.stem.endswith(_checksum(file)):
                raise ValueError("its checksum is wrong")
            if not make_room():
                return None
            for name in manifest.removed:
                fs.remove(_locate(name, into))
            movable = {label: path for label, path in manifest.roots.items() if label in MOVABLE_ROOTS}
            files = _unpack(archive, into, Relocation(movable, self.roots))
        return Restored(local_states, files, set(self._from_portable_rows(manifest.marked_inputs)))

    def store(
        self, key: object, states: States, top: Path, files: Collection[Path], marked_inputs: Iterable[Input] = ()
    ) -> list[str]:
        """`files` are below `top`. Returns the folders that must be the same wherever the entry is restored."""
        if not self._folder:
            return []
        scratch = unique_name_in(self._folder)
        present = sorted(filter(os.path.lexists, files))
        removed = sorted(str(path.relative_to(top)) for path in set(files).difference(present))
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            scratch.touch(_choose_mode(present))
            with open(scratch, "w+b") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    fixed_roots = sorted(self._pack(archive, top, present))
                    marked = self._to_portable_rows(dict.fromkeys(marked_inputs, ""))
                    manifest = _Manifest(self.roots, fixed_roots, removed, self._make_portable(states), marked)
                    archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest._asdict(), sort_keys=True))
                name = f"{self._digest_key(key)}-{_checksum(file)}.zip"
            scratch.replace(self._folder / name)
            trim(self._folder, self._project.settings.build_cache_size)
        except OSError:
            return []
        finally:
            with suppress(OSError):
                scratch.unlink()
        return [self.roots[label] for label in fixed_roots]

    def _pack(self, archive: zipfile.ZipFile, top: Path, files: Iterable[Path]) -> set[str]:
        """Returns the labels of the roots that cannot be relocated."""
        # A path that is not plain may be written with escapes, which we would not know again.
        fixed_roots = {label for label, path in self.roots.items() if not PLAIN_PATH.fullmatch(path)}
        for path in files:
            mode = path.lstat().st_mode
            content = b""
            if stat.S_ISLNK(mode):
                content = os.fsencode(os.readlink(path))
            elif not stat.S_ISDIR(mode):
                content = path.read_bytes()
            named = find_roots_in(content, self.roots)
            fixed_roots |= named - MOVABLE_ROOTS if is_cmakes_own(str(path), content) else named
            if may_hold_in_pieces(content, self.roots):
                fixed_roots.add("<recipe>")
            if may_hide_texts(content):
                fixed_roots |= {"<recipe>", "<source>"}
            member = zipfile.ZipInfo(f"files/{path.relative_to(top)}")
            member.external_attr = mode << 16
            archive.writestr(member, content)
        return fixed_roots

    def _make_portable(self, states: States) -> list[list[str]]:
        anywhere = self.take_portable_snapshot(paths_of(states, Kind.OUTPUT))
        above_roots = {str(parent) for path in self.roots.values() for parent in Path(path).parents}
        portable = {}
        for each, state in states.items():
            if each.kind is Kind.EXISTENCE and each.path in above_roots:
                continue  # tools look at each folder on the way to the project
            holds_no_path = each.kind in (Kind.CONTENT, Kind.OUTPUT, Kind.VERSION, *LISTING_KINDS)
            portable[each] = state if holds_no_path else anywhere.state(each)
        return self._to_portable_rows(portable)


def _choose_mode(files: Iterable[Path]) -> int:
    """Nobody may read an entry who may not read each file in it."""
    mode = 0o666
    for path in files:
        mode &= path.lstat().st_mode | 0o622
    return mode


def _locate(name: str, top: Path) -> Path:
    path = top / name
    if leaves(name) or not path.parent.resolve().is_relative_to(top.resolve()):
        raise ValueError(f"{name} leaves the folder")
    return path


def _unpack(archive: zipfile.ZipFile, into: Path, relocate: Relocation) -> list[Path]:
    files = []
    members = [member for member in archive.infolist() if member.filename != _MANIFEST]
    # Links come last, so that nothing is written through one.
    for member in sorted(members, key=lambda member: stat.S_ISLNK(member.external_attr >> 16)):
        name, mode = member.filename.removeprefix("files/"), member.external_attr >> 16
        path, content = _locate(name, into), archive.read(member)
        if is_cmakes_own(str(path), content):
            content = os.fsencode(relocate(os.fsdecode(content)))
        path.parent.mkdir(parents=True, exist_ok=True)
        files.append(path)
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
            path.chmod(mode & 0o775 | 0o700)
            continue
        path.unlink(missing_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(mode & 0o777)
    return files


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:  # another writer has just removed it
        return float("inf")


def _checksum(file: BinaryIO) -> str:
    """Reads the open file, as another writer may remove its name at any time."""
    file.seek(0)
    return fs.sha256_of_open_file(file)[:32]
