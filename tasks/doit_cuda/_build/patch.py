"""The patch step. Patches meet pristine files in a scratch folder, so none is ever applied twice.

Only the files that then differ are written to the tree, so only those are compiled again.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import _files, _lazy, _process
from .._cache import MISSING
from .._errors import Error
from .._log import Log
from . import edits
from .plan import Build
from .recipe import leaves
from .stamps import Outcome, Patched

# Gives a file's pristine content, or None if it has none.
Pristine = Callable[[str], bytes | None]


def _is_copy(build: Build) -> bool:
    return bool(build.recipe.path and build.recipe.patches)


class Inputs(NamedTuple):
    list_of_patches: Sequence[str]
    #: For a source that is copied: its files' names and modes, and where its links lead.
    layout_of_the_source: str


def inputs(build: Build) -> Inputs:
    paths = [build.origin / name for name in build.listing(build.origin)] if _is_copy(build) else []
    layout = [(path, os.access(path, os.X_OK), path.is_dir() and path.resolve()) for path in paths]
    return Inputs(build.recipe.patches, _files.digest(ascii(layout).encode()))


def run(build: Build, log: Log) -> Outcome:
    if not (build.recipe.git or build.recipe.patches):
        return Outcome(Patched())
    cache = build.project.cache
    patches = [build.project.root / name for name in build.recipe.patches]
    copied = build.listing(build.origin) if _is_copy(build) else []
    files = cache.digests([*patches, *(build.origin / name for name in copied)])
    pristine = _pristine(build)
    scratch = build.folder / "patching"
    _files.remove(scratch)
    (scratch / "tree").mkdir(parents=True)

    seen: set[str] = set()
    for patch in patches:
        _apply(build, log, patch, scratch, seen, pristine)
    wanted = {name: build.origin / name for name in copied} | {name: scratch / "tree" / name for name in seen}
    for name in edits.manifest(build).keys() - wanted.keys():  # patched or copied before, but no longer
        wanted[name] = scratch / "tree" / name
        _lay(name, scratch / "tree", build, pristine)
    ours = _write(build, log, wanted, pristine)
    _files.save(edits.manifest_path(build), {name: [ours[name]] for name in (*copied, *seen)})
    _files.remove(scratch)
    files |= cache.digests(build.source / name for name in (*copied, *seen))
    return Outcome(Patched({name: ours[name] for name in sorted(seen)}), files, names=sorted(seen))


def _pristine(build: Build) -> Pristine:
    if build.recipe.git:
        repository, commit = _lazy.repository.Repository(build.source, None, build), build.checkout.commit
        return lambda name: repository.committed(name, commit)
    return lambda name: (build.origin / name).read_bytes() if (build.origin / name).is_file() else None


def _lay(name: str, tree: Path, build: Build, pristine: Pristine) -> None:
    if (content := pristine(name)) is not None:
        _files.write(tree / name, content)
        model = (build.source if build.recipe.git else build.origin) / name
        if os.access(model, os.X_OK):
            (tree / name).chmod(0o755)


def _apply(build: Build, log: Log, patch: Path, scratch: Path, seen: set[str], pristine: Pristine) -> None:

    shown = build.project.shown(patch)
    try:
        text = patch.read_bytes()
    except OSError as error:
        raise Error(
            f"cannot read the patch {shown}: {error.strerror}.", f"Correct patches in recipe {build.name}."
        ) from None
    if text.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")):  # saved by PowerShell or Notepad
        text = _lazy._text.decode(text).encode()
    if re.search(rb"^\+\+\+ .*\r$", text, re.M):  # the patch file itself has Windows line ends
        text = text.replace(b"\r\n", b"\n")
    tree, tidy = scratch / "tree", scratch / patch.name
    tidy.write_bytes(text if text.endswith(b"\n") else text + b"\n")
    # Outside any repository: inside one, `git apply` skips files in silence.
    env = _lazy.repository.environment(tree)
    failures = []
    for strip in ("-p1", "-p0"):
        command: list[str | Path] = ["git", "apply", "--unidiff-zero", "--whitespace=nowarn", strip, tidy]
        listing = _process.capture([*command, "--numstat", "-z"], cwd=tree, env=env).text
        names = [entry.split("\t", 2)[2] for entry in listing.split("\0") if entry]
        names += map(os.fsdecode, re.findall(rb"^(?:rename|copy) from (.+)$", text, re.M))
        if outside := [name for name in names if leaves(name) or ".git" in Path(name).parts]:
            raise Error(f"the patch {shown} changes {outside[0]}, which is outside the source.", "Correct the patch.")
        new = set(names) - seen
        for name in new:
            _lay(name, tree, build, pristine)
        result = log.attempt(command, cwd=tree, env=env)
        if not result.code:
            seen |= new
            return
        failures.append(
            log.failure(command, result, f"the patch {shown} does not apply", "Make it again against this source.")
        )
        for name in new:
            (tree / name).unlink(missing_ok=True)
    raise failures[0]


def _write(build: Build, log: Log, wanted: dict[str, Path], pristine: Pristine) -> dict[str, str]:
    """Make the tree's files equal to the wanted ones, and return the digests of those."""

    cache, tree = build.project.cache, build.source
    before = edits.manifest(build)
    ours = {name: cache.digest(str(path)) for name, path in wanted.items()}
    # Noted first: after a kill, either version of a file is known to be ours.
    _files.save(edits.manifest_path(build), before | {name: [ours[name], *before.get(name, ())] for name in ours})
    backup = edits.backup_folder(build)
    tree.mkdir(exist_ok=True)
    for name, path in sorted(wanted.items(), key=lambda item: ours[item[0]] != MISSING):
        target = tree / name
        now = cache.digest(str(target))
        mode = 0o755 if os.access(path, os.X_OK) else 0o644
        if now == "folder" and (target.is_symlink() or not _files.walk(target)):
            _files.remove(target)  # a link that may lead elsewhere by now, or a folder whose files went
            now = MISSING
        if now == ours[name]:
            if now != MISSING and os.access(target, os.X_OK) != (mode == 0o755):
                target.chmod(mode)
            continue
        if not target.parent.resolve().is_relative_to(tree.resolve()):
            raise Error(f"cannot patch {name}: a symbolic link leads it out of the source.", "Patch the real file.")
        if now not in (MISSING, "folder", *before.get(name, ())):
            original = pristine(name)
            if original is None or now != _files.digest(original):
                if before.get(name, [""])[-1] == ours[name]:
                    continue  # the user's edit of a file that we have no reason to touch
                _files.write(backup / name, target.read_bytes())
                log.say(f"your edit of {name} was moved to {build.project.shown(backup / name)}")
        if ours[name] == MISSING:
            target.unlink()
            continue
        with _files.replacing(target) as scratch:
            if ours[name] == "folder":
                scratch.symlink_to(path.resolve())
            else:
                shutil.copyfile(path, scratch)
                scratch.chmod(mode)
    return ours
