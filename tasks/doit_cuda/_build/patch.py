"""The patch step. Patches meet pristine files in a scratch folder, so none is ever applied twice.

Only the files that then differ are written to the tree, so only those are compiled again.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .. import _lazy
from .._core import fs, process
from .._core.cache import FOLDER, MISSING
from .._core.errors import Error
from .._core.log import Log
from .._project.recipe import leaves
from .._trace.seen import CONTENT, EXISTENCE, LISTING, Seen, World, is_litter
from . import edits
from .plan import Build
from .stamps import Outcome, Patched

if TYPE_CHECKING:
    from .diffs import Section
    from .repository import Repository


class Inputs(NamedTuple):
    list_of_patches: Sequence[str]


def inputs(build: Build) -> Inputs:
    return Inputs(build.recipe.patches)


def run(build: Build, log: Log) -> Outcome:
    if build.source == build.origin and not build.recipe.git:
        return Outcome(Patched())
    patches = [build.project.root / name for name in build.recipe.patches]
    copied, seen = ([], {}) if build.recipe.git else _to_copy(build)
    seen |= World(build.project).states(f"{CONTENT}{path}" for path in patches)
    scratch = _Scratch(build, log)
    for patch in patches:
        scratch.apply(patch)
    patched = sorted(scratch.laid)
    wanted = {name: build.origin / name for name in copied} | {name: scratch.tree / name for name in patched}
    for name in edits.manifest(build).keys() - wanted.keys():  # patched or copied before, but no longer
        wanted[name] = scratch.tree / name
        scratch.lay(name, as_link=True)
    ours = _write(build, log, wanted, scratch)
    fs.save(edits.manifest_path(build), {name: [ours[name]] for name in (*copied, *patched)})
    fs.remove(scratch.folder)
    seen |= World(build.project).states(_key(build.source / name) for name in (*copied, *patched))
    return Outcome(Patched({name: ours[name] for name in patched}), seen, patched)


def _key(path: Path) -> str:
    return f"{EXISTENCE if path.is_symlink() else CONTENT}{path}"


def _to_copy(build: Build) -> tuple[list[str], Seen]:
    world, skipped = World(build.project), frozenset(map(str, build.project.own_folders))
    seen = world.states(f"{LISTING}{build.origin / folder}" for folder in fs.folders(build.origin, skipped))
    names = [name for name in build.listing(build.origin) if not is_litter(os.path.basename(name))]
    return names, seen | world.states(_key(build.origin / name) for name in names)


class _Scratch:
    """A tree with only the files that the patches name."""

    def __init__(self, build: Build, log: Log) -> None:
        self._build, self._log = build, log
        self._unpatched = build.source if build.recipe.git else build.origin
        self.folder = build.folder / "patching"
        self.tree = self.folder / "tree"
        self.laid: set[str] = set()
        fs.remove(self.folder)
        self.tree.mkdir(parents=True)

    def pristine(self, name: str) -> bytes | None:
        """A file's content, or None if it has none."""
        path = self._unpatched / name
        if not self._build.recipe.git:
            return path.read_bytes() if path.is_file() else None
        return self._repository.committed(name, self._build.checkout.commit)

    def pristine_link(self, name: str) -> str | None:
        path = self._unpatched / name
        if not self._build.recipe.git:
            return os.readlink(path) if path.is_symlink() else None
        return self._repository.committed_link(name, self._build.checkout.commit)

    @property
    def _repository(self) -> Repository:
        return _lazy.repository.Repository(self._build.source, None, self._build)

    def lay(self, name: str, *, as_link: bool) -> None:
        if as_link and (target := self.pristine_link(name)):
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).symlink_to(target)
        elif (content := self.pristine(name)) is not None:
            fs.write(self.tree / name, content)
            if os.access(self._unpatched / name, os.X_OK):
                (self.tree / name).chmod(0o755)

    def apply(self, patch: Path) -> None:
        build, shown = self._build, self._build.project.shown(patch)
        try:
            sections = _lazy.diffs.read(patch.read_bytes())
        except OSError as error:
            raise Error(
                f"cannot read the patch {shown}: {error.strerror}.", f"Correct patches in recipe {build.name}."
            ) from None
        if not sections:
            raise Error(f"the patch {shown} holds no unified diff.", "Make it with `git diff` or `diff -u`.")
        if sections[0].is_padded:
            raise Error(
                f"each line of the patch {shown} ends in a space.", "Save it to a file, rather than pasting it."
            )
        has_prefix = any(each.has_prefix(lambda name: (self._unpatched / name).is_dir()) for each in sections)
        failures = []
        for strip in ("-p1", "-p0") if has_prefix else ("-p0", "-p1"):
            if not (failure := self._attempt(patch, sections, strip)):
                return
            failures.append(failure)
        raise failures[0]

    def _attempt(self, patch: Path, sections: list[Section], strip: str) -> Error | None:
        shown, tidy = self._build.project.shown(patch), self.folder / f"{patch.stem}.patch"
        tidy.write_bytes(b"".join(each.fitted_to(b"") for each in sections))
        # Outside any repository: inside one, `git apply` skips files in silence.
        env = _lazy.repository.environment(self.tree)
        command: list[str | Path] = ["git", "-c", "core.autocrlf=false", "apply", "--unidiff-zero"]
        command += ["--whitespace=nowarn", strip, tidy]
        listing = process.capture([*command, "--numstat", "-z"], cwd=self.tree, env=env).text
        targets = [entry.split("\t", 2)[2] for entry in listing.split("\0") if entry]
        sources = [each.source_of_a_copy or name for each, name in zip(sections, targets, strict=False)]
        if outside := [name for name in (*targets, *sources) if leaves(name) or ".git" in Path(name).parts]:
            raise Error(f"the patch {shown} changes {outside[0]}, which is outside the source.", "Correct the patch.")
        # A file that is only renamed has no hunks, and git does not give its mode.
        links = {name for each, name in zip(sections, sources, strict=False) if each.is_of_a_link or not each.hunks}
        new = {*targets, *sources} - self.laid
        for name in new:
            self.lay(name, as_link=name in links)
        if len(targets) == len(sections):
            paths = (self.tree / name for name in sources)
            contents = (path.read_bytes() if path.is_file() and not path.is_symlink() else b"" for path in paths)
            tidy.write_bytes(b"".join(each.fitted_to(old) for each, old in zip(sections, contents, strict=True)))
        result = self._log.attempt(command, cwd=self.tree, env=env)
        if not result.code:
            self.laid |= new
            return None
        for name in new:
            (self.tree / name).unlink(missing_ok=True)
        return self._log.failure(
            command, result, f"the patch {shown} does not apply", "Make it again against this source."
        )


def _version(build: Build, name: str, path: Path) -> str:
    """As it is to be in the tree. A link that leaves a copied source must still lead where it did."""
    if path.is_symlink() and build.recipe.path:
        target = os.path.join(os.path.dirname(name), os.readlink(path))
        if leaves(target):
            real, top = (build.origin / target).resolve(), build.origin.resolve()
            inside = os.path.relpath(real, (top / name).parent)
            return f"{edits.LINK}{inside if real.is_relative_to(top) else real}"
    return edits.version(build, path)


def _write(build: Build, log: Log, wanted: dict[str, Path], scratch: _Scratch) -> dict[str, str]:
    """Make the tree's files equal to the wanted ones, and return the versions of those."""
    tree, before = build.source, edits.manifest(build)
    ours = {name: _version(build, name, path) for name, path in wanted.items()}
    # Noted first: after a kill, either version of a file is known to be ours.
    fs.save(edits.manifest_path(build), before | {name: [ours[name], *before.get(name, ())] for name in ours})
    backup = edits.backup_folder(build)
    tree.mkdir(exist_ok=True)
    for name, path in sorted(wanted.items(), key=lambda item: ours[item[0]] != MISSING):
        target = tree / name
        now = edits.version(build, target)
        is_link = ours[name].startswith(edits.LINK)
        mode = 0o755 if os.access(path, os.X_OK) else 0o644
        if now == FOLDER and not fs.walk(target):  # its files went
            fs.remove(target)
            now = MISSING
        if now == ours[name]:
            if now != MISSING and not is_link and os.access(target, os.X_OK) != (mode == 0o755):
                target.chmod(mode)
            continue
        if not target.parent.resolve().is_relative_to(tree.resolve()):
            raise Error(f"cannot patch {name}: a symbolic link leads it out of the source.", "Patch the real file.")
        if now not in (MISSING, FOLDER, *before.get(name, ())) and not target.is_symlink():
            original = scratch.pristine(name)
            if original is None or now != fs.digest(original):
                if before.get(name, [""])[-1] == ours[name]:
                    continue  # the user's edit of a file that we have no reason to touch
                fs.write(backup / name, target.read_bytes())
                log.say(f"your edit of {name} was moved to {build.project.shown(backup / name)}")
        if ours[name] == MISSING:
            target.unlink()
            continue
        with fs.replacing(target) as fresh:
            if is_link:
                fresh.symlink_to(ours[name].removeprefix(edits.LINK))
            else:
                shutil.copy2(path, fresh)  # with its time, or make would want to generate shipped files again
                fresh.chmod(mode)
    return ours
