"""The build folder, which each build starts as a fresh copy of the source or of what CMake configured."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .._core import fs
from .._core.cache import LONG_AGO, MISSING
from .._project.recipe import leaves
from .._trace.inputs import (
    PATH_KINDS,
    TRACKED,
    Input,
    Kind,
    Snapshot,
    States,
    is_document,
    is_litter,
    paths_of,
    states_of,
)
from . import large_files
from .hand_built import is_compiled_by_hand
from .plan import Build
from .sources.private_repository import PrivateRepositories

#: No file has this state, so the step runs again.
_CHANGED_SINCE_COPY = "changed since it was copied"


class BuildFolder:
    """An exact copy of a folder."""

    def __init__(self, build: Build, original: Path) -> None:
        self._build, self._original = build, original
        #: The state of the original's files and folders when they were copied.
        self._original_states: States = {}
        #: The same for the documents and the whole listings, which count only if the build reads them.
        self._other_states: States = {}
        self._copied_at = 0
        #: The files and folders of the original that are not in the copy.
        self.left_out: list[str] = []
        #: The paths in the copy at which a link stands in for a large file, and those at which it must not.
        self.stand_ins: set[str] = set()
        self.needed_large_files: set[str] = set()

    def _list_entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        """Yields each folder before what it holds."""
        for entry in os.scandir(folder):
            if not self._is_copied(entry):
                self.left_out.append(entry.path)
                continue
            yield entry
            if entry.is_dir(follow_symlinks=False):
                yield from self._list_entries(Path(entry))

    def _is_copied(self, entry: os.DirEntry[str]) -> bool:
        return True

    def _gets_stand_in(self, entry: os.DirEntry[str], copy: str) -> bool:
        return False

    def _choose_link_target(self, link: str) -> str:
        return os.readlink(link)

    def _choose_mode_and_time(self, path: str, status: os.stat_result) -> tuple[int, int]:
        return status.st_mode, status.st_mtime_ns

    def reset(self) -> dict[str, str]:
        """Leaves the folder as a build from nothing finds it, and returns the version of each file in it."""
        fs.remove(self._build.install_dir)
        return self.copy_to(self._build.build_dir)

    def copy_to(self, top: Path) -> dict[str, str]:
        """Makes a folder equal to the original. A file that is equal already is left where it is."""
        now = Snapshot(self._build.project)
        self._copied_at, self.left_out, self.stand_ins = fs.next_tick(self._build.type_dir), [], set()
        self._original_states = now.states([Input(Kind.SOURCE_LISTING, str(self._original))])
        self._other_states = now.states([Input(Kind.LISTING, str(self._original))])
        entries = {entry.path.removeprefix(f"{self._original}/"): entry for entry in self._list_entries(self._original)}
        top.mkdir(parents=True, exist_ok=True)
        _remove_all_but(entries, str(top), "")
        versions = {}
        for name, entry in entries.items():
            copy = f"{top}/{name}"
            if entry.is_symlink():
                read, target = Input(Kind.EXISTENCE, entry.path), self._choose_link_target(entry.path)
                os.symlink(target, copy)
                versions[copy] = Snapshot.version_of(target, os.lstat(copy).st_mode)
            elif entry.is_dir():
                read = Input(Kind.SOURCE_LISTING, entry.path)
                self._other_states |= now.states([Input(Kind.LISTING, entry.path)])
                os.makedirs(copy, exist_ok=True)
                os.chmod(copy, entry.stat().st_mode | stat.S_IRWXU)
            elif entry.is_file() and self._gets_stand_in(entry, copy):
                read = Input(Kind.EXISTENCE, entry.path)
                os.symlink(large_files.STAND_IN, copy)
                self.stand_ins.add(copy)
            elif entry.is_file():
                read = Input(Kind.CONTENT, entry.path)
                now.state(read)  # before the copy is made, so that an edit in between shows next time
                with suppress(FileNotFoundError):  # another program has just removed it
                    versions[copy] = self._copy_file(entry.path, copy)
            else:
                continue
            (self._other_states if is_document(entry.name) else self._original_states)[read] = now.state(read)
        for name, entry in entries.items():  # a folder may be a target of make's
            if entry.is_dir(follow_symlinks=False):
                os.utime(f"{top}/{name}", ns=(entry.stat().st_atime_ns, min(entry.stat().st_mtime_ns, time.time_ns())))
        return versions

    def lead_stand_ins_to_originals(self, top: Path) -> None:
        """Programs that nothing observes, such as tests, then read the large files where they are."""
        for link in map(Path, self.stand_ins):
            if link.is_symlink() and os.readlink(link) == large_files.STAND_IN:
                link.unlink()
                link.symlink_to(self._original / link.relative_to(top))

    def _copy_file(self, original: str, copy: str) -> str:
        digest, status = self._build.project.cache.digest, os.stat(original)
        content = digest(original, status)
        mode, mtime_ns = self._choose_mode_and_time(original, status)
        old = os.stat(copy) if os.path.exists(copy) else None
        if old and (old.st_mode, old.st_mtime_ns, old.st_nlink, digest(copy, old)) == (mode, mtime_ns, 1, content):
            return Snapshot.version_of(content, mode)
        fs.remove(Path(copy))
        shutil.copyfile(original, copy)
        os.chmod(copy, stat.S_IMODE(mode))
        os.utime(copy, ns=(mtime_ns, mtime_ns))
        return Snapshot.version_of(content, mode)

    def _list_originals(self, each: Input) -> list[Input]:
        """Returns the inputs that stand behind one in the build folder."""
        top = str(self._build.build_dir)
        if not f"{each.path}/".startswith(f"{top}/"):
            return []
        kind = (
            Kind.EXISTENCE if each.kind is Kind.REAL_PATH else Kind.VERSION if each.kind is Kind.OUTPUT else each.kind
        )
        return [Input(kind, str(self._original) + each.path.removeprefix(top))]

    def find_edit(self, inputs: Iterable[Input], outputs: Iterable[str]) -> str:
        """Returns a path that the build looked at, and that has changed in the original since it was copied, or ""."""
        own = {each for path in outputs for each in (path, os.path.dirname(path))}
        seen = {original.path for each in inputs if each.kind in PATH_KINDS for original in self._list_originals(each)}
        seen -= own
        states = {each: state for each, state in self._original_states.items() if each.path in seen}
        return next((each.path for each in Snapshot(self._build.project).changed(states)), "")

    def _state_when_copied(self, original: Input, now: Snapshot) -> str:
        if original in self._other_states:
            return self._other_states[original]
        status = now.status(original.path)
        if not status:
            was_there = Input(Kind.CONTENT, original.path) in self._other_states
            return _CHANGED_SINCE_COPY if was_there else now.state(original)
        has_content = original.kind is Kind.LISTING or not stat.S_ISDIR(status.st_mode)
        is_newer = has_content and status.st_ctime_ns >= self._copied_at and not is_litter(original.path)
        return _CHANGED_SINCE_COPY if is_newer else now.state(original)

    def add_original_states(self, states: States) -> States:
        """Returns `states`, and what else must hold for a new copy to give the same build."""
        now = Snapshot(self._build.project, outputs=paths_of(states, Kind.OUTPUT))
        originals = [original for each in states if each.kind in PATH_KINDS for original in self._list_originals(each)]
        copies = now.states(
            Input(Kind.VERSION, str(self._build.build_dir) + path.removeprefix(str(self._original)))
            for path in paths_of(self._original_states, Kind.CONTENT)
        )
        present_copies = {each: state for each, state in copies.items() if state != MISSING}
        states_then = {each: self._state_when_copied(each, now) for each in originals}
        # A folder that the build has moved takes its documents along.
        moved = tuple(f"{each.path}/" for each in originals if each.kind is Kind.VERSION and os.path.isdir(each.path))
        states_then |= {each: state for each, state in self._other_states.items() if each.path.startswith(moved)}
        return states | present_copies | states_then | self._original_states


class EmptyFolder(BuildFolder):
    """For a tool that builds apart from the source, and that configures as one of its jobs."""

    def __init__(self, build: Build) -> None:
        super().__init__(build, build.source)

    def copy_to(self, top: Path) -> dict[str, str]:
        fs.remove(top)
        top.mkdir(parents=True)
        return {}

    def _list_originals(self, each: Input) -> list[Input]:
        return []


class SourceCopy(BuildFolder):
    """A private copy of the source, for the tools that build where their sources are. It shares nothing writable."""

    def __init__(self, build: Build, is_left_out: Callable[[os.DirEntry[str]], bool] = lambda entry: False) -> None:
        super().__init__(build, build.source)
        self._is_left_out = is_left_out
        self._outputs = {str(build.source / name) for name in build.recipe.outputs}
        self._repositories = PrivateRepositories(build)
        self._now = Snapshot(build.project)

    def is_shipped(self, path: str) -> bool:
        """Whether a binary came with the source, rather than from a build by hand."""
        build = self._build
        original = path if build.recipe.git else str(build.origin / os.path.relpath(path, build.source))
        if build.recipe.url:
            return os.path.exists(original)
        tracking = Input(Kind.TRACKING, original)
        if build.recipe.path:  # a clone has its commit to stand for this
            self._original_states[tracking] = self._now.state(tracking)
        return self._now.state(tracking) == TRACKED

    def _is_copied(self, entry: os.DirEntry[str]) -> bool:
        if is_litter(entry.name) or Path(entry) in self._build.project.own_folders or self._is_left_out(entry):
            return False
        return not (entry.is_dir(follow_symlinks=False) and fs.is_no_source(os.listdir(entry)))

    def _gets_stand_in(self, entry: os.DirEntry[str], copy: str) -> bool:
        """A file that an earlier build needed is still there, and stays."""
        if not self._build.recipe.path or entry.stat().st_size < large_files.SMALLEST:
            return False
        is_needed = copy in self.needed_large_files or os.path.exists(copy) or entry.path in self._outputs
        return not (is_needed or self.is_shipped(entry.path))

    def _choose_link_target(self, link: str) -> str:
        """A link must lead where it did, and never into the source, where the build could write through it."""
        source, target = self._original.resolve(), os.readlink(link)
        if not leaves(os.path.join(os.path.relpath(os.path.dirname(link), self._original), target)):
            return target
        self._original_states |= states_of(self._build.project, Kind.REAL_PATH, [link])
        real = Path(link).resolve()
        return os.path.relpath(real, Path(link).parent.resolve()) if real.is_relative_to(source) else str(real)

    def _choose_mode_and_time(self, path: str, status: os.stat_result) -> tuple[int, int]:
        mode = status.st_mode | stat.S_IWUSR
        # What was built by hand is made again, if a rule says how.
        if path in self._outputs or is_compiled_by_hand(path, self.is_shipped):
            return mode, LONG_AGO + status.st_mtime_ns // 100  # such files keep their order
        return mode, min(status.st_mtime_ns, time.time_ns())

    def reset(self) -> dict[str, str]:
        self._repositories.place_build_folder()
        return super().reset()

    def copy_to(self, top: Path) -> dict[str, str]:
        self._now = Snapshot(self._build.project)
        versions = super().copy_to(top)
        self._repositories.copy_to(top, paths_of(self._original_states, Kind.SOURCE_LISTING))
        return versions

    def _list_originals(self, each: Input) -> list[Input]:
        return self._repositories.list_originals(each) or super()._list_originals(each)


def _remove_all_but(entries: dict[str, os.DirEntry[str]], top: str, prefix: str) -> None:
    """Keeps the folders and the plain files that are such in `entries` too. No link is followed."""
    os.chmod(f"{top}/{prefix}", os.stat(f"{top}/{prefix}").st_mode | stat.S_IRWXU)
    for entry in list(os.scandir(f"{top}/{prefix}")):
        original = entries.get(prefix + entry.name)
        if original and entry.is_dir(follow_symlinks=False) and original.is_dir(follow_symlinks=False):
            _remove_all_but(entries, top, f"{prefix}{entry.name}/")
        elif not (original and entry.is_file(follow_symlinks=False) and original.is_file(follow_symlinks=False)):
            fs.remove(Path(entry))


def remove_build(build: Build) -> None:
    """Leaves a recipe as if it had never been configured or built."""
    build.receipt("build").unlink(missing_ok=True)
    build.log("build").unlink(missing_ok=True)  # with no receipt, the log would tell of a build that was cut off
    for folder in (*build.own_folders, build.configured_dir, build.jobs_dir):
        fs.remove(folder)
