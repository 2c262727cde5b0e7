"""Tells the user's edits in .work/NAME/src from what we and the build wrote there, so that no edit is ever lost."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.cache import MISSING
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.text import list_briefly
from ..._trace.inputs import is_litter
from .. import stamps
from ..plan import Build
from . import conflict
from .repository import Repository

BACKUP_PREFIX = "edited-"
LINK_PREFIX = "link to "
_COPY_MARKER = ".git/copied-by-doit-cuda"
_PIN, _WRITTEN, _MODES, _GENERATED = "pin.json", "written.json", "modes.json", "generated.json"
#: As long as the tree is kept, these files beside it are needed to tell its edits.
RECORDS = (_PIN, _WRITTEN, _MODES, _GENERATED, conflict.RECORD, "clone.stamp", "patch.stamp", "patch.inputs")


class Pin(NamedTuple):
    """The commit that was checked out, and what was asked for to get it."""

    commit: str
    #: What `git describe` gives.
    version: str
    #: The newest commits that were fetched. A commit that they do not reach is the user's.
    tips: list[str]
    #: The id of the checkout.
    checkout: str
    source: str
    revision: str | None


def load_pin(build: Build) -> Pin | None:
    fields = fs.load(build.folder / _PIN)
    if not fields:
        return None
    if asked := fields.pop("asked", None):  # as the first release wrote it
        fields |= {"source": asked["the source"], "revision": asked["the revision"][0]}
    return Pin(**fields)


def save_pin(build: Build, pin: Pin) -> None:
    fs.save(build.folder / _PIN, pin._asdict())


def load_written(build: Build) -> dict[str, list[str]]:
    """Returns, for each file that the patch step wrote, the versions that are ours. The last was written in full."""
    return fs.load(build.folder / _WRITTEN) or {}


def save_written(build: Build, versions: dict[str, list[str]]) -> None:
    fs.save(build.folder / _WRITTEN, versions)


def load_modes(build: Build) -> dict[str, int]:
    """Returns the mode that the patch step gave each of its files."""
    return fs.load(build.folder / _MODES) or {}


def save_modes(build: Build, modes: dict[str, int]) -> None:
    fs.save(build.folder / _MODES, modes)


def has_users_mode(path: Path, our_mode: int | None) -> bool:
    """Whether the user has run `chmod +x` or `chmod -x` on a file of the patch step's."""
    if our_mode is None or path.is_symlink() or not path.is_file():
        return False
    return bool((path.stat().st_mode ^ our_mode) & stat.S_IXUSR)


def version_of(build: Build, path: Path) -> str:
    """A file's version is its digest, and a link's is where it leads."""
    return f"{LINK_PREFIX}{os.readlink(path)}" if path.is_symlink() else build.project.cache.digest(str(path))


def load_generated(build: Build) -> dict[str, str]:
    return fs.load(build.folder / _GENERATED) or {}


def note_generated(build: Build, names: Collection[str]) -> None:
    """Remembers the files that the project's own build wrote into the tree."""
    if names and build.source != build.origin:
        digests = {name: build.project.cache.digest(str(build.source / name)) for name in names}
        fs.save(build.folder / _GENERATED, load_generated(build) | digests)


def list_generated(build: Build) -> list[str]:
    """Returns the tree's files and folders that are as the project's own build left them."""
    generated = load_generated(build) if build.source != build.origin else {}
    return [
        name for name, digest in generated.items() if build.project.cache.digest(str(build.source / name)) == digest
    ]


def forget_generated(build: Build, names: Collection[str]) -> None:
    kept = {name: digest for name, digest in load_generated(build).items() if name not in names}
    fs.save(build.folder / _GENERATED, kept)


def _digest_references(tree: Path) -> str:
    paths = sorted(
        filter(
            Path.is_file,
            [tree / ".git/packed-refs", *(tree / ".git/refs").rglob("*")],
        )
    )
    reflog = tree / ".git/logs/HEAD"  # a commit on a detached HEAD shows only there
    commits = reflog.read_bytes().count(b"\tcommit") if reflog.is_file() else 0
    return fs.digest(b"".join(path.read_bytes() for path in paths) + b"+" * commits)


def mark_as_copy(tree: Path) -> None:
    fs.write(tree / _COPY_MARKER, _digest_references(tree))


def holds_unchanged_copy(tree: Path) -> bool:
    """Whether the tree's repository is our copy of the user's, with no commit, tag or stash of its own."""
    return (tree / _COPY_MARKER).is_file() and (tree / _COPY_MARKER).read_text() == _digest_references(tree)


def has_local_work(git_dir: Path) -> bool:
    """Whether someone has made a commit or a stash in a clone, as its reflogs tell."""
    reflog = git_dir / "logs/HEAD"
    return (git_dir / "logs/refs/stash").exists() or (reflog.is_file() and b"\tcommit" in reflog.read_bytes())


def find_edits(build: Build) -> list[str]:
    """Returns what the tree holds that we could not make again."""
    tree, pin = build.folder / "src", load_pin(build)
    if tree.is_symlink() or not tree.is_dir():
        return []
    edits = []
    if pin or ((tree / ".git").exists() and not holds_unchanged_copy(tree)):
        try:
            repository = Repository(tree)
            repository.mend_index()
            names = repository.list_changed()
            if repository.has_own_commits(pin.tips if pin else []):
                edits.append("your commits")
        except Error:
            return ["files that git cannot compare"] if fs.walk(tree) else []
    else:
        names = fs.walk(tree)
    edits += (f"the removal of {name}" for name in list_removed(build))
    edits += (f"the staged version of {name}" for name in read_staged_edits(build))
    return edits + _list_edited(build, names)


def read_staged_edits(build: Build) -> dict[str, bytes]:
    """Returns the edits that only git's index holds, as the file in the tree is still our version."""
    tree, written, unsettled = build.folder / "src", load_written(build), conflict.load(build)
    if not (tree / ".git").exists():
        return {}
    repository = Repository(tree)
    names = set(repository.list_changed_in_git("HEAD")).intersection(repository.list_unstaged())
    if holds_unchanged_copy(tree):  # the rest were staged in the source itself
        names &= written.keys()
    names.difference_update(unsettled.versions if unsettled else ())  # there we have staged the earlier patches
    as_we_left = (name for name in sorted(names) if version_of(build, tree / name) in written.get(name, [MISSING]))
    return {name: repository.read_staged(name) for name in as_we_left}


def list_patched(build: Build) -> set[str]:
    """Returns the files that the patches changed when they were last applied."""
    return set(stamps.Patched(**stamps.load(build.stamp("patch")) or {}).digests)


def holds_patches(build: Build, patched: Iterable[str]) -> bool:
    """Whether git's index still has a change of the patches. `git reset --hard` and `git stash` take them all out.

    While it has one, a patched file that is as upstream has it is an edit. Otherwise the patches are applied again.
    """
    tree, pin = build.folder / "src", load_pin(build)
    if not (tree / ".git").exists():
        return True
    return not set(Repository(tree).list_changed_in_git(pin.commit if pin else "HEAD")).isdisjoint(patched)


def list_removed(build: Build) -> list[str]:
    """Returns the files that the user has deleted with `git rm`, and no patch or build has."""
    tree, written, generated = build.folder / "src", load_written(build), load_generated(build)
    if not (tree / ".git").exists():
        return []
    repository = Repository(tree)
    removed = set(repository.list_removed())
    if holds_unchanged_copy(tree):  # the rest were removed in the source itself
        removed &= written.keys()
    patched = written if load_pin(build) else list_patched(build)
    missing = {name for name in patched if not os.path.lexists(tree / name)}
    if missing and holds_patches(build, patched):  # HEAD lacks a file that a patch added
        removed |= missing.difference(repository.list_tracked())
    return [name for name in sorted(removed) if MISSING not in (*written.get(name, ()), generated.get(name))]


def describe_put_back(build: Build, missing: Iterable[str]) -> str:
    how = "use `git rm`"
    if not (build.source / ".git").exists():
        how = f"make a patch with `doit diff:{build.name}`, and add it to the recipe before you build"
    return f"put back the missing {list_briefly(sorted(missing))}; to delete a file, {how}"


def _list_edited(build: Build, names: Iterable[str]) -> list[str]:
    """Returns those of the tree's files that are not as we or the build wrote them."""
    tree, edits = build.folder / "src", []
    written, modes, generated = load_written(build), load_modes(build), load_generated(build)
    for name in names:
        current = {version_of(build, tree / name), build.project.cache.digest(str(tree / name))}
        ours = {generated.get(name), MISSING}
        if not has_users_mode(tree / name, modes.get(name)):
            ours.update(written.get(name, ()))
        if not current & ours and not name.endswith((".partial", ".pyc")):
            edits.append(name)
    return edits


def find_edits_of_leader(build: Build) -> dict[str, Path]:
    """Returns the files that the user has changed in the plain build's tree, in commits too, by their names."""
    leader = build.leader
    if not leader or not leader.source.is_dir():
        return {}
    if pin := load_pin(leader):
        repository = Repository(leader.source)
        written = load_written(leader)
        names = _list_edited(leader, repository.list_changed())
        for name in repository.list_changed_in_git(pin.commit):  # the patches are in the index too
            if version_of(leader, leader.source / name) not in written.get(name, ()):
                names.append(name)
    else:
        names = _list_edited(leader, fs.walk(leader.source))
    return {name: leader.source / name for name in names if not (is_litter(name) or (leader.source / name).is_dir())}


def name_backup_folder(build: Build) -> Path:
    return build.folder / f"{BACKUP_PREFIX}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def discard_tree(build: Build, log: Log) -> None:
    """Removes the tree or, if it holds edits, moves it aside."""
    tree, old = build.folder / "src", build.folder / "src.old"
    fs.remove(old)
    if edits := find_edits(build):
        backup = name_backup_folder(build)
        tree.rename(backup)
        log.say(f"the old tree holds {list_briefly(edits)}, so it was moved to {build.project.shown(backup)}")
    elif os.path.lexists(tree):
        tree.rename(old)  # in one step, so that no half-removed tree is ever taken for a checkout
    for name in (conflict.RECORD, _WRITTEN, _MODES, _GENERATED, _PIN, old.name):
        fs.remove(build.folder / name)
