"""Applies patches to pristine files in a scratch folder, so that no patch is ever applied twice."""

import os
from functools import cached_property
from pathlib import Path

from ..._core import fs, process
from ..._core.errors import Error
from ..._core.log import Log
from ..._project.recipe import leaves
from ..plan import Build
from .diffs import Section, read_diff
from .repository import KEEP_LINE_ENDS, Repository, git_environment


class PatchedFiles:
    """A tree with only the files that the patches name."""

    def __init__(self, build: Build, scratch: Path, log: Log) -> None:
        self._build, self._scratch, self._log = build, scratch, log
        self._unpatched = build.source if build.recipe.git else build.origin
        self.tree = scratch / "tree"
        self.tree.mkdir()
        #: The files that a patch has changed, made or removed.
        self.names: set[str] = set()

    @cached_property
    def _repository(self) -> Repository:
        return Repository(self._build.source)

    def read_pristine(self, name: str) -> bytes | None:
        if self._build.recipe.git:
            return self._repository.read_file(name, self._build.checkout.commit)
        path = self._unpatched / name
        return path.read_bytes() if path.is_file() else None

    def _read_pristine_link(self, name: str) -> str | None:
        if self._build.recipe.git:
            return self._repository.read_link(name, self._build.checkout.commit)
        path = self._unpatched / name
        return os.readlink(path) if path.is_symlink() else None

    def _was_executable(self, name: str) -> bool:
        if self._build.recipe.git:
            return self._repository.read_mode(name, self._build.checkout.commit) == "100755"
        return os.access(self._unpatched / name, os.X_OK)

    def add_pristine(self, name: str, *, may_be_link: bool) -> None:
        path = self.tree / name
        link_target = self._read_pristine_link(name) if may_be_link else None
        if link_target:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(link_target)
            return
        content = self.read_pristine(name)
        if content is not None:
            fs.write(path, content)
            if self._was_executable(name):
                path.chmod(0o755)

    def apply(self, patch: Path) -> None:
        shown = self._build.project.shown(patch)
        try:
            sections = read_diff(patch.read_bytes())
        except OSError as error:
            advice = f"Correct patches in recipe {self._build.name}."
            raise Error(f"cannot read the patch {shown}: {error.strerror}.", advice) from None
        if not sections:
            raise Error(f"the patch {shown} holds no unified diff.", "Make it with `git diff` or `diff -u`.")
        if sections[0].is_padded:
            advice = "Save it to a file, rather than pasting it."
            raise Error(f"each line of the patch {shown} ends in a space.", advice)
        has_prefix = any(section.has_prefix(self._unpatched) for section in sections)
        likely, unlikely = ("-p1", "-p0") if has_prefix else ("-p0", "-p1")
        failure = self._try_to_apply(patch, sections, likely)
        if failure and self._try_to_apply(patch, sections, unlikely):
            raise failure

    def _try_to_apply(self, patch: Path, sections: list[Section], strip_option: str) -> Error | None:
        shown, tidy_patch = self._build.project.shown(patch), self._scratch / f"{patch.stem}.patch"
        tidy_patch.write_bytes(b"".join(section.fitted_to(b"") for section in sections))
        # This runs outside any repository: inside one, `git apply` skips files in silence.
        env = git_environment(self.tree)
        command = ["git", "-c", KEEP_LINE_ENDS, "apply", "--unidiff-zero", "--whitespace=nowarn", strip_option]
        command.append(str(tidy_patch))
        listing = process.capture([*command, "--numstat", "-z"], cwd=self.tree, env=env).text
        targets = [entry.split("\t", 2)[2] for entry in listing.split("\0") if entry]
        sources = [section.source_of_a_copy or name for section, name in zip(sections, targets, strict=False)]
        outside = [name for name in (*targets, *sources) if leaves(name) or ".git" in Path(name).parts]
        if outside:
            raise Error(f"the patch {shown} changes {outside[0]}, which is outside the source.", "Correct the patch.")
        # A file that is only renamed has no hunks, and git does not give its mode.
        links = {name for each, name in zip(sections, sources, strict=False) if each.is_of_a_link or not each.hunks}
        new_names = {*targets, *sources} - self.names
        for name in new_names:
            self.add_pristine(name, may_be_link=name in links)
        if len(targets) == len(sections):
            fitted = (section.fitted_to(self._read(name)) for section, name in zip(sections, sources, strict=True))
            tidy_patch.write_bytes(b"".join(fitted))
        result = self._log.attempt(command, cwd=self.tree, env=env)
        if not result.code:
            self.names |= new_names
            return None
        for name in new_names:
            (self.tree / name).unlink(missing_ok=True)
        problem = f"the patch {shown} does not apply"
        return self._log.make_error(command, result, problem, "Make it again against this source.")

    def _read(self, name: str) -> bytes:
        path = self.tree / name
        return path.read_bytes() if path.is_file() and not path.is_symlink() else b""
