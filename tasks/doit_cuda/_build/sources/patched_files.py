"""Applies patches to pristine files in a scratch folder, so that no patch is ever applied twice."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..._core import fs, process
from ..._core.errors import Error
from ..._core.log import Log
from ..._project.recipe import leaves
from ..plan import Build
from .diffs import Section, read_diff
from .merging import APPLY, Change, Merge, copy_file, read_plain_file
from .repository import PastFile, PristineFile, Repository, git_environment


class PatchedFiles:
    """A tree with only the files that the patches name."""

    def __init__(self, build: Build, scratch: Path, log: Log, *, is_quiet: bool = False) -> None:
        self._build, self._scratch, self._log = build, scratch, log
        self._say = log.note if is_quiet else log.say
        self._unpatched = build.source if build.recipe.git else build.origin
        self.tree = scratch / "tree"
        self.tree.mkdir()
        #: The files that a patch has changed, made or removed.
        self.names: set[str] = set()
        #: Each file's name with its digest, after each patch that changed it.
        self.stages: set[tuple[str, str]] = set()
        self._applied: list[Change] = []

    @cached_property
    def _repository(self) -> Repository:
        return Repository(self._build.source)

    def read_pristine(self, name: str) -> PristineFile:
        if self._build.recipe.git:
            return self._repository.read_file(name, self._build.checkout.commit)
        path = self._unpatched / name
        content = path.read_bytes() if path.is_file() else None
        return PristineFile(content, os.access(path, os.X_OK), os.readlink(path) if path.is_symlink() else None)

    def _list_past(self, name: str, blob: str) -> Iterable[PastFile]:
        if self._build.recipe.git:
            return self._repository.list_past(name, blob, self._build.checkout.commit)
        has_history = self._build.recipe.path and (self._unpatched / ".git").exists()
        return Repository(self._unpatched).list_past(name, blob, "HEAD") if has_history else ()

    def copy_current(self, name: str, tree: Path) -> None:
        """Puts a file into another tree, as the patches so far leave it."""
        if name in self.names:
            copy_file(self.tree / name, tree / name)
        else:
            self._copy_pristine(name, tree / name, may_be_link=True)

    def add_pristine(self, name: str, *, may_be_link: bool) -> None:
        self._copy_pristine(name, self.tree / name, may_be_link=may_be_link)

    def _copy_pristine(self, name: str, path: Path, *, may_be_link: bool) -> None:
        pristine = self.read_pristine(name)
        if may_be_link and pristine.link_target:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(pristine.link_target)
        elif pristine.content is not None:
            fs.write(path, pristine.content, mode=0o755 if pristine.is_executable else None)

    def apply(self, patch: Path) -> Merge | None:
        """If the patch conflicts with the source, the tree stays as it was, and the unfinished merge is returned."""
        shown = self._build.project.shown(patch)
        try:
            sections = read_diff(patch.read_bytes())
        except OSError as error:
            advice = f"Correct patches in recipe {self._build.name}."
            raise Error(f"cannot read the patch {shown}: {error.strerror}.", advice) from None
        if not sections:
            advice = f"Make it with `doit diff:{self._build.recipe.name}`, `git diff` or `diff -u`"
            raise Error(f"the patch {shown} holds no unified diff.", f"{advice}, or take it out of the recipe.")
        if sections[0].is_padded:
            advice = "Save it to a file, rather than pasting it."
            raise Error(f"each line of the patch {shown} ends in a space.", advice)
        has_prefix = any(section.has_prefix(self._unpatched) for section in sections)
        likely, unlikely = ("-p1", "-p0") if has_prefix else ("-p0", "-p1")
        changes = self._list_changes(patch, sections, likely)
        self._warn_of_names_from_above(shown, changes)
        failure = self._try_to_apply(patch, changes, sections, likely)
        if not failure or not self._try_to_apply(
            patch, self._list_changes(patch, sections, unlikely), sections, unlikely
        ):
            return None
        merge = Merge(self._scratch / "merge", self.copy_current, self._list_past, self._applied)
        for change in changes if len(changes) == len(sections) else ():
            merge.add(change)
        if not merge.has_found_files:  # the patch is damaged, or is for another project
            raise failure
        if merge.unfinished:
            return merge
        self._accept(merge, shown)
        self._note_applied(changes, merge.names)
        return None

    def _warn_of_names_from_above(self, shown: str, changes: list[Change]) -> None:
        """Plain `git diff` names files from the top of the repository, and a `path` may be a folder in that."""
        if not (self._build.recipe.path and changes):
            return
        folder = process.capture(["git", "rev-parse", "--show-prefix"], cwd=self._unpatched).text.rstrip("\n")
        if not (self._unpatched / folder).is_dir() and all(each.target.startswith(folder) for each in changes):
            self._say(
                f"warning: each file in the patch {shown} is in {folder}, and the source has no such folder. "
                f"If the patch is from `git diff`, make it again with `git diff --relative` in {folder}"
            )

    def _accept(self, merge: Merge, shown: str) -> None:
        before = self._scratch / "merge/before"
        for name in merge.names:
            self.copy_current(name, before)
            copy_file(merge.tree / name, self.tree / name)
        if any(read_plain_file(before / name) != read_plain_file(self.tree / name) for name in merge.names):
            self._say(f"note: the source has changed around the patch {shown}, which was merged three ways")
        else:
            self._say(f"note: the source already has what the patch {shown} does")

    def _note_applied(self, changes: list[Change], names: set[str]) -> None:
        self.names |= names
        self.stages |= {(name, fs.digest(read_plain_file(self.tree / name))) for name in names}
        self._applied += changes

    def _list_changes(self, patch: Path, sections: list[Section], strip_option: str) -> list[Change]:
        """git tells the names of the files. It tells none if it cannot read the patch."""
        tidy_patch = self._scratch / "whole.patch"
        tidy_patch.write_bytes(b"".join(section.fitted_to(b"") for section in sections))
        # This runs outside any repository: inside one, `git apply` skips files in silence.
        command = [*APPLY, strip_option, "--numstat", "-z", str(tidy_patch)]
        listing = process.capture(command, cwd=self.tree, env=git_environment(self.tree)).text
        targets = [entry.split("\t", 2)[2] for entry in listing.split("\0") if entry]
        sections = sections + [Section()] * (len(targets) - len(sections))
        changes = [
            Change(section, section.source_of_a_copy or target, target, strip_option)
            for section, target in zip(sections, targets, strict=False)
        ]
        for name in (name for change in changes for name in (change.target, change.source)):
            if leaves(name) or ".git" in Path(name).parts:
                problem = f"the patch {self._build.project.shown(patch)} changes {name}, which is outside the source."
                raise Error(problem, "Correct the patch.")
        return changes

    def _try_to_apply(
        self, patch: Path, changes: list[Change], sections: list[Section], strip_option: str
    ) -> Error | None:
        # A file that is only renamed has no hunks, and git does not give its mode.
        links = {each.source for each in changes if each.section.is_of_a_link or not each.section.hunks}
        names = {name for each in changes for name in (each.source, each.target)}
        for name in names - self.names:
            self.add_pristine(name, may_be_link=name in links)
        contents = [b""] * len(sections)
        if len(changes) == len(sections):
            contents = [read_plain_file(self.tree / each.source) for each in changes]
        tidy_patch = self._scratch / f"{patch.stem}.patch"
        tidy_patch.write_bytes(b"".join(map(Section.fitted_to, sections, contents)))
        command = [*APPLY, strip_option, str(tidy_patch)]
        result = self._log.attempt(command, cwd=self.tree, env=git_environment(self.tree))
        if not result.code:
            self._note_applied(changes, names)
            return None
        for name in names - self.names:
            fs.remove_unless_filled(self.tree / name)
        problem = f"the patch {self._build.project.shown(patch)} does not apply"
        return self._log.make_error(command, result, problem, "Make it again against this source.")
