"""Tells the user's edits in .work/NAME/src from ours, so that none is ever lost."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from .. import _lazy
from .._core import fs
from .._core.cache import MISSING
from .._core.errors import Error
from .._core.log import Log
from .plan import Build

KEPT = "edited-"
LINK = "link to "


class Pin(NamedTuple):
    """The commit that was checked out, and what was asked for to get it."""

    commit: str
    #: What `git describe` gives.
    version: str
    #: The newest commits that were fetched: what they do not reach is the user's.
    tips: list[str]
    checkout: str
    source: str
    revision: str | None


def pin_path(build: Build) -> Path:
    return build.folder / "pin.json"


def pin(build: Build) -> Pin | None:
    if not (saved := fs.load(pin_path(build))):
        return None
    if asked := saved.pop("asked", None):  # as the first release wrote it
        saved |= {"source": asked["the source"], "revision": asked["the revision"][0]}
    return Pin(**saved)


def save_pin(build: Build, pin: Pin) -> None:
    fs.save(pin_path(build), pin._asdict())


def manifest_path(build: Build) -> Path:
    return build.folder / "written.json"


def manifest(build: Build) -> dict[str, list[str]]:
    """For each file that the patch step wrote, the digests that are ours; the newest is last."""
    return fs.load(manifest_path(build)) or {}


def generated(build: Build) -> dict[str, str]:
    """The digests of the files that the project's own build wrote into the tree."""
    return fs.load(build.folder / "generated.json") or {}


def note_generated(build: Build, names: Collection[str]) -> None:
    if names and build.source != build.origin:
        digests = {name: build.project.cache.digest(str(build.source / name)) for name in names}
        fs.save(build.folder / "generated.json", generated(build) | digests)


def not_generated(build: Build) -> set[str]:
    """The tree's files, less those that are as the project's own build wrote them."""
    made, digest = generated(build), build.project.cache.digest
    names = fs.walk(build.source)
    return {name for name in names if name not in made or made[name] != digest(str(build.source / name))}


def version(build: Build, path: Path) -> str:
    """What the manifest holds for a file or a link."""
    return f"{LINK}{os.readlink(path)}" if path.is_symlink() else build.project.cache.digest(str(path))


def find(build: Build) -> list[str]:
    """What the tree holds that we could not make again."""
    tree = build.folder / "src"
    if tree.is_symlink() or not tree.is_dir():
        return []
    found = []
    if (pinned := pin(build)) or (tree / ".git").exists():
        try:
            repository = _lazy.repository.Repository(tree, None, build)
            repository.mend_index()
            names = repository.changed()
            if repository.has_own_commits(pinned.tips if pinned else ["HEAD"]):
                found.append("your commits")
        except Error:
            return ["files that git cannot compare"] if fs.walk(tree) else []
    else:
        names = fs.walk(tree)
    ours, made = manifest(build), generated(build)
    for name in names:
        now = {version(build, tree / name), build.project.cache.digest(str(tree / name))}
        if now.isdisjoint([*ours.get(name, ()), made.get(name), MISSING]) and not name.endswith((".partial", ".pyc")):
            found.append(name)
    return found


def backup_folder(build: Build) -> Path:
    return build.folder / f"{KEPT}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def discard_tree(build: Build, log: Log) -> None:
    tree, doomed = build.folder / "src", build.folder / "src.old"
    fs.remove(doomed)
    if edited := find(build):
        target = backup_folder(build)
        tree.rename(target)
        log.say(f"the old tree holds {', '.join(edited[:3])}, so it was moved to {build.project.shown(target)}")
    elif os.path.lexists(tree):
        tree.rename(doomed)  # one step, so that no half-removed tree is ever taken for a checkout
    manifest_path(build).unlink(missing_ok=True)
    pin_path(build).unlink(missing_ok=True)
    fs.remove(doomed)
