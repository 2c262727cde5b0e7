"""Brings .work/NAME/src up to date with the patched files, and keeps or saves each edit that the user made there."""

import os
import shutil
import stat
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from ..._core import fs
from ..._core.cache import FOLDER, MISSING
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.text import list_briefly
from ..plan import Build
from . import edits
from .edits import LINK_PREFIX
from .patched_files import PatchedFiles


class TreeUpdate:
    def __init__(self, build: Build, files: PatchedFiles, log: Log) -> None:
        self._build, self._tree, self._files, self._log = build, build.source, files, log
        self._written, self._old_modes = edits.load_written(build), edits.load_modes(build)
        self._generated = set(edits.list_generated(build))
        #: The files that the user has deleted with `git rm`.
        self.removed = edits.list_removed(build) if self._written else []
        self._backup = edits.name_backup_folder(build)

    def run(self, wanted: Mapping[str, Path], versions: Mapping[str, str]) -> None:
        """Gives each name the file that `wanted` has for it, whose version is in `versions`."""
        build = self._build
        modes = {name: self._choose_mode(name, path) for name, path in wanted.items()}
        # This is noted first: after a kill, either version of a file is known to be ours, and so is either mode.
        both_versions = {name: [versions[name], *self._written.get(name, [MISSING])] for name in wanted}
        edits.save_written(build, self._written | both_versions)
        edits.save_modes(build, dict(modes.items() & self._old_modes.items()))
        self._tree.mkdir(exist_ok=True)
        changed_by_build = edits.load_generated(build)
        missing, unpatched = [], []
        for name in sorted(wanted, key=lambda name: versions[name] != MISSING):  # removals make room for the rest
            was_there = os.path.lexists(self._tree / name)
            is_written = self._update_file(name, wanted[name], versions[name], modes[name])
            if is_written and self._was_written_as(name, versions[name]):
                if name in self._files.names and not self._holds_patches:
                    unpatched.append(name)
                elif not (was_there or name in changed_by_build):
                    missing.append(name)
        edits.save_modes(build, modes)
        if missing:
            self._log.say(edits.describe_put_back(build, missing))
        if unpatched:
            names = list_briefly(sorted(unpatched))
            self._log.say(
                f"note: git had taken the patches out of {names}, so they were applied again. "
                f"To drop a change from a patch, run `doit diff:{build.name} amend=true` before you build."
            )

    @cached_property
    def _holds_patches(self) -> bool:
        return edits.holds_patches(self._build, self._files.names)

    def _choose_mode(self, name: str, wanted: Path) -> int:
        mode = 0o755 if os.access(wanted, os.X_OK) else 0o644
        original = self._build.origin / name
        if self._build.recipe.path and original.is_file():  # a private file stays private
            mode &= original.stat().st_mode | 0o700
        return mode

    def _was_written_as(self, name: str, version: str) -> bool:
        """Whether we wrote this version in full, and have started on no other. Whatever differs has happened since."""
        return set(self._written.get(name, ())) == {version}

    def _is_users_edit(self, name: str, current: str, version: str) -> bool:
        if current in (MISSING, FOLDER, *self._written.get(name, ())):
            return False
        if self._was_written_as(name, version) and self._holds_patches:
            return True
        # What is left may be upstream's file, or an edit that has become a patch. To replace those loses nothing.
        if current.startswith(LINK_PREFIX) or (name, current) in self._files.stages:
            return False
        pristine = self._files.read_pristine(name).content
        return pristine is None or current != fs.digest(pristine)

    def _update_file(self, name: str, wanted: Path, version: str, mode: int) -> bool:
        """Returns whether the file was written or removed."""
        target = self._tree / name
        current = edits.version_of(self._build, target)
        if current == FOLDER and not fs.walk(target):  # its files went
            fs.remove(target)
            current = MISSING
        if mode == self._old_modes.get(name) and edits.has_users_mode(target, mode):
            mode = stat.S_IMODE(target.stat().st_mode)
        if current == version:
            self._set_mode_and_time(name, wanted, mode)
            return False
        if name in self.removed and self._was_written_as(name, version):
            return False
        if not target.parent.resolve().is_relative_to(self._tree.resolve()):
            raise Error(f"cannot patch {name}: a symbolic link leads it out of the source.", "Patch the real file.")
        if self._is_users_edit(name, current, version):
            if self._was_written_as(name, version):  # we have no reason to touch the file
                if name in self._files.names and name not in self._generated:
                    self._log.say(f"note: {name} is built with your edit, which is not in the patches")
                return False
            if name not in self._generated:
                fs.write(self._backup / name, target.read_bytes())
                self._log.say(f"your edit of {name} was moved to {self._build.project.shown(self._backup / name)}")
        self._replace(name, wanted, version, mode)
        return True

    def _set_mode_and_time(self, name: str, wanted: Path, mode: int) -> None:
        """make compares the times of an archive's files, which must therefore all be of one release."""
        target = self._tree / name
        if target.is_symlink() or not target.is_file():
            return
        status = target.stat()
        mtime_ns = (wanted.stat() if wanted == self._build.origin / name else status).st_mtime_ns
        if (stat.S_IMODE(status.st_mode), status.st_mtime_ns) != (mode, mtime_ns):
            target.chmod(mode)
            os.utime(target, ns=(mtime_ns, mtime_ns))

    def _replace(self, name: str, wanted: Path, version: str, mode: int) -> None:
        target = self._tree / name
        if version == MISSING:
            target.unlink()
            for folder in Path(name).parents[:-1]:
                fs.remove_unless_filled(self._tree / folder)
            return
        with fs.replacing(target) as fresh:
            if version.startswith(LINK_PREFIX):
                fresh.symlink_to(version.removeprefix(LINK_PREFIX))
            else:
                shutil.copy2(wanted, fresh)  # with its time, or make would generate shipped files again
                fresh.chmod(mode)
