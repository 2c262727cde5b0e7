"""A build folder that is a private copy of the source, for the tools that build where their sources are."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..._core import fs
from ..._core.cache import FOLDER, MISSING
from ..._trace.inputs import PATH_KINDS, Input, Kind, Snapshot, States, is_document, is_litter, paths_of
from .. import placeholders
from ..plan import Build
from .build_folder import BuildFolder

_COMPILED_MAGIC = (b"\x7fELF", b"!<ar")


class SourceCopy(BuildFolder):
    def __init__(
        self,
        build: Build,
        describe: Callable[[], object],
        is_left_out: Callable[[os.DirEntry[str]], bool] = lambda entry: False,
    ) -> None:
        self._build, self._describe, self._is_left_out = build, describe, is_left_out
        self._copied_file = build.type_dir / "copied.json"
        self._copy_prefix, self._source_prefix = f"{build.build_dir}/", f"{build.source}/"
        self._source_states: States = {}

    @property
    def basis(self) -> object:
        return [self._describe(), self._build.recipe.subdir, placeholders.fill_env(self._build)]

    def empty(self) -> None:
        self._copied_file.unlink(missing_ok=True)
        fs.remove(self._build.build_dir)
        fs.remove(self._build.install_dir)

    def is_edited(self, path: str, now: Snapshot) -> bool:
        return now.state(Input(Kind.CONTENT, path)) != now.state(Input(Kind.CONTENT, self._original_of(path)))

    def keeps_time_of(self, path: str) -> bool:
        return path.startswith(self._copy_prefix)

    def _original_of(self, path: str) -> str:
        return str(self._build.source) + path.removeprefix(str(self._build.build_dir))

    def _list_entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        """Yields each folder before what it holds."""
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if is_litter(entry.name) or Path(entry) in self._build.project.own_folders or self._is_left_out(entry):
                continue
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif not fs.is_no_source(os.listdir(entry)):
                yield entry
                yield from self._list_entries(Path(entry))

    def _read_source(self) -> dict[str, str]:
        """Returns the version of each file, link and folder that the copy is to have, by its name."""
        now = Snapshot(self._build.project)
        self._source_states = now.states([Input(Kind.SOURCE_LISTING, str(self._build.source))])
        versions = {}
        for entry in self._list_entries(self._build.source):
            if entry.is_symlink():
                each = Input(Kind.EXISTENCE, entry.path)
                version = f"{now.state(each)} to {os.path.realpath(entry)}"  # its copy skips the links on the way
            elif entry.is_dir():
                each, version = Input(Kind.SOURCE_LISTING, entry.path), FOLDER
            else:
                each = Input(Kind.CONTENT, entry.path)
                version = now.state(each)
            versions[entry.path.removeprefix(self._source_prefix)] = version
            if not is_document(entry.name):
                self._source_states[each] = now.state(each)
        return versions

    def fill(self) -> None:
        """A file is copied when its content changes or its copy is gone, so that make sees no other new time."""
        source, copy = self._build.source, self._build.build_dir
        before, wanted = fs.load(self._copied_file) or {}, self._read_source()
        # A job may have put a link in a folder's place, and nothing is to be written or removed through it.
        for name in sorted(name for name, version in before.items() if version == FOLDER):
            if (copy / name).is_symlink() or (copy / name).is_file():
                (copy / name).unlink()
        for name in sorted(before.keys() - wanted.keys(), reverse=True):
            fs.remove(copy / name)
        copy.mkdir(exist_ok=True)
        for name, version in wanted.items():
            has_changed = before.get(name) != version
            if has_changed or not os.path.lexists(copy / name):
                # Only an edit gets a new time. With a new time, a file that a rule makes would pass for made already.
                self._copy_entry(source / name, copy / name, is_edit=bool(before) and has_changed)
        _link_repository(source, copy)
        if wanted != before:
            fs.save(self._copied_file, wanted)

    def copy_to(self, folder: Path) -> None:
        """Makes one more copy, in an empty folder."""
        source = self._build.source
        for entry in self._list_entries(source):
            self._copy_entry(Path(entry), folder / Path(entry).relative_to(source), is_edit=False)
        _link_repository(source, folder)

    def _copy_entry(self, original: Path, copy: Path, *, is_edit: bool) -> None:
        fs.remove(copy)
        if original.is_symlink():
            # The link must never lead into the source, where the build could write through it.
            target = original.resolve()
            is_inside = target.is_relative_to(self._build.source.resolve())
            copy.symlink_to(os.path.relpath(target, original.parent.resolve()) if is_inside else target)
        elif original.is_dir():
            copy.mkdir()
            _link_repository(original, copy)
        elif original.is_file():
            _copy_file(original, copy, is_edit=is_edit)

    def add_source_states(self, states: States, now: Snapshot) -> States:
        made = paths_of(states, Kind.OUTPUT)
        originals = [
            each._replace(path=self._original_of(each.path))
            for each in states
            if each.kind in PATH_KINDS and each.path not in made and f"{each.path}/".startswith(self._copy_prefix)
        ]
        copies = now.states(
            Input(Kind.CONTENT, self._copy_prefix + path.removeprefix(self._source_prefix))
            for path in paths_of(self._source_states, Kind.CONTENT)
        )
        present_copies = {each: state for each, state in copies.items() if state != MISSING}
        return states | present_copies | now.states(originals) | self._source_states


def _copy_file(original: Path, copy: Path, *, is_edit: bool) -> None:
    status = original.stat()
    shutil.copyfile(original, copy)
    copy.chmod(status.st_mode | 0o200)
    with open(copy, "rb") as file:
        is_compiled = file.read(4) in _COMPILED_MAGIC
    if is_compiled:  # what someone compiled by hand is made again, if there is a rule for it
        os.utime(copy, (1, 1))
    elif not is_edit:
        now = time.time_ns()
        modified = status.st_mtime_ns if status.st_mtime_ns <= now else now - 10**9
        os.utime(copy, ns=(modified, modified))


def _link_repository(original: Path, copy: Path) -> None:
    """`git describe` is to find the repository of the source or the submodule, and not the one around the copy."""
    if (original / ".git").exists() and not os.path.lexists(copy / ".git"):
        (copy / ".git").symlink_to(original / ".git")
