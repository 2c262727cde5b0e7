"""Merges a patch three ways with a source that has changed since the patch was made.

The base is a version of the file from the repository's history to which the patch applies. Nothing is taken from an
earlier run, so a new checkout of the project merges alike. What has no base is never placed by guess: it is rejected.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._core import fs, process
from ..._core.process import Result
from . import conflict
from .diffs import Section
from .repository import KEEP_LINE_ENDS, PastFile, git_environment

APPLY = ("git", "-c", KEEP_LINE_ENDS, "apply", "--unidiff-zero", "--whitespace=nowarn")


class Change(NamedTuple):
    """A section of a patch, with the file that it reads and the file that it writes."""

    section: Section
    source: str
    target: str
    strip_option: str


def read_plain_file(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""


def copy_file(original: Path, copy: Path) -> None:
    """A link stays a link. If there is no original, there is no copy either."""
    if copy.is_symlink() or copy.is_file():
        copy.unlink()
    if original.is_symlink() or original.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original, copy, follow_symlinks=False)


class Merge:
    """One patch, merged in a tree of its own."""

    def __init__(
        self,
        scratch: Path,
        copy_current: Callable[[str, Path], None],
        list_past: Callable[[str, str], Iterable[PastFile]],
        earlier: Sequence[Change],
    ) -> None:
        """`copy_current` puts a file into a tree as the `earlier` changes left it. `list_past` gives its history."""
        fs.remove(scratch)
        self._scratch, self._copy_current, self._list_past, self._earlier = scratch, copy_current, list_past, earlier
        self.tree = scratch / "merged"
        self.tree.mkdir(parents=True)
        #: The files that the patch has changed, made or removed.
        self.names: set[str] = set()
        #: The files with conflict markers, and the files of rejects.
        self.unfinished: list[str] = []
        #: Whether any file that the patch names is in the source, or ever was.
        self.has_found_files = False

    def add(self, change: Change) -> None:
        self._take(change.source)
        self._take(change.target)
        if self._apply(change, self.tree).code and not self._merge(change) and not self._is_applied(change):
            self._reject(change)

    def _take(self, name: str) -> None:
        if name not in self.names:
            self.names.add(name)
            self._copy_current(name, self.tree)
            self.has_found_files |= os.path.lexists(self.tree / name)

    def _apply(self, change: Change, tree: Path, *options: str) -> Result:
        patch = self._scratch / "section.patch"
        patch.write_bytes(change.section.fitted_to(read_plain_file(tree / change.source)))
        return process.capture([*APPLY, change.strip_option, *options, patch], cwd=tree, env=git_environment(tree))

    def _is_applied(self, change: Change) -> bool:
        """Only a change of whole files can be told from its result. Lines may be there by chance."""
        is_of_whole_file = change.section.removes_file or not change.section.hunks
        return is_of_whole_file and not self._apply(change, self.tree, "--reverse", "--check").code

    def _merge(self, change: Change) -> bool:
        """Returns False if the change has no base, or is not of text."""
        if change.section.is_of_a_link or not change.section.hunks:
            return False
        theirs = self._scratch / "theirs"
        pasts = [None] if change.section.makes_file else self._list_past(change.source, change.section.old_blob)
        for past in pasts:
            fs.remove(theirs)
            theirs.mkdir()
            if past:
                fs.write(theirs / change.source, past.content)
                for earlier in self._earlier:
                    if earlier.source == earlier.target == change.source:
                        self._apply(earlier, theirs)  # it may have been made anew, and no longer fit
            base = read_plain_file(theirs / change.source)
            if not self._apply(change, theirs).code:
                self.has_found_files = True
                is_gone = not os.path.lexists(self.tree / change.source)
                name = past.find_new_name() if past and is_gone else change.source
                return self._merge_file(change, name, base, theirs / change.target)
        return False

    def _merge_file(self, change: Change, name: str, base: bytes, theirs: Path) -> bool:
        """`name` is what the source now calls the file."""
        self._take(name)
        ours = self.tree / name
        if ours.is_symlink() or ours.is_dir():
            return False
        sides = {conflict.OURS: read_plain_file(ours), conflict.BASE: base, conflict.THEIRS: read_plain_file(theirs)}
        for label, content in sides.items():
            fs.write(self._scratch / label, content)
        command = ["git", "merge-file", "--stdout", "--diff3", *sides]  # the files' names become the markers' labels
        result = process.capture(command, cwd=self._scratch, env=git_environment(self._scratch))
        if not 0 <= result.code <= 127:  # up to there, it is the number of conflicts
            return False
        is_executable = change.section.makes_executable
        if is_executable is None:
            is_executable = os.access(ours, os.X_OK)
        target = name if change.target == change.source else change.target
        if not change.section.is_a_copy:
            ours.unlink(missing_ok=True)
        if result.stdout or theirs.exists():
            fs.write(self.tree / target, result.stdout, mode=0o755 if is_executable else 0o644)
        if result.code:
            self.unfinished.append(target)
        return True

    def _reject(self, change: Change) -> None:
        """Applies the hunks that fit, and leaves the others beside the file."""
        name = change.target + conflict.REJECTS
        self._apply(change, self.tree, "--reject")
        if not (self.tree / name).exists():
            fs.write(self.tree / name, change.section.fitted_to(b""))
        self.names.add(name)
        self.unfinished.append(name)
