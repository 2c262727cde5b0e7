"""The clone step: a checkout of one commit in .work/NAME/src, or an unpacked archive in .work/NAME/pristine."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .. import _lazy
from .._core import console, fs
from .._core.errors import Error
from .._core.log import Log
from .._trace.seen import CONTENT, EXISTENCE, PRESENCE, World
from . import edits
from .edits import Pin
from .plan import Build
from .stamps import Checkout, Outcome


def location(build: Build) -> str:
    """The recipe's URL, with a local path made absolute."""
    url = build.recipe.git or build.recipe.url or ""
    is_remote = "://" in url or re.match(r"[^/]+:", url)
    return url if is_remote else os.path.normpath(build.project.root / os.path.expanduser(url))


class Inputs(NamedTuple):
    source: str
    revision: str | None
    pinned_commit: str | None
    checksum: str | None


def inputs(build: Build) -> Inputs:
    recipe = build.recipe
    source = str(build.origin) if recipe.path else console.redact(location(build))
    return Inputs(source, recipe.rev, _pinned(build), recipe.sha256)


def _pinned(build: Build) -> str | None:
    """By the recipe, or by the lock."""
    recipe, lock = build.recipe, build.project.lock
    if recipe.commit or not (recipe.git and lock.in_force):
        return recipe.commit
    entry = lock.peek("commits", recipe.name) or {}
    return str(entry["commit"]) if entry.get("rev") == recipe.rev and "commit" in entry else None


def _wants_update(build: Build) -> bool:
    return bool(build.project.settings.update and build.recipe.git and not build.recipe.commit)


def recheck(build: Build) -> str:
    if _wants_update(build):
        return "update=true"
    return (
        "the lock does not name it" if build.recipe.git and build.project.lock.in_force and not _pinned(build) else ""
    )


def run(build: Build, log: Log) -> Outcome:
    pin = edits.pin(build)
    if not build.recipe.git:
        if build.recipe.url:
            _lazy.archives.unpack(build, location(build), log)
        elif not build.origin.is_dir():
            raise Error(f"recipe {build.name}: path {build.recipe.path} is not a folder.", "Correct its path.")
        if pin:  # it was a git recipe before
            edits.discard_tree(build, log)
        unpacked = fs.walk(build.origin) if build.recipe.url else []
        keys = [f"{EXISTENCE}{build.origin}", *(f"{CONTENT}{build.origin}/{name}" for name in unpacked)]
        return Outcome(Checkout(id=(build.recipe.sha256 or "").lower()), World(build.project).states(keys))

    asked = inputs(build)
    commit, lock = asked.pinned_commit or "", build.project.lock
    is_unlocked = lock.in_force and not commit
    if is_unlocked:
        lock.require_open("commits", f"{build.recipe.name} at {build.recipe.rev or 'its default branch'}")
    if pin and not commit and (pin.source, pin.revision) == (asked.source, asked.revision) and not _wants_update(build):
        commit = pin.commit
    kept = _lazy.repository.Repository(build.source, log, build)
    if pin and not kept.holds(pin.commit):
        pin = None
    if not (pin and pin.commit == commit):
        pin = _fetch(build, log, commit, pin)
    edits.save_pin(build, pin._replace(source=asked.source, revision=asked.revision))
    if is_unlocked:
        lock.put("commits", build.recipe.name, {"rev": build.recipe.rev, "commit": pin.commit})

    patched = edits.manifest(build)
    files = [name for name in kept.tracked() if name not in patched]
    kept.restore([name for name in files if not os.path.lexists(build.source / name)])
    present = (f"{PRESENCE}{build.source}/{name}" for name in (".git/HEAD", ".git/index", *files))
    return Outcome(Checkout(pin.commit, pin.checkout), World(build.project).states(present))


def _fetch(build: Build, log: Log, commit: str, old: Pin | None) -> Pin:
    """Check out beside the old tree and then swap, so that a failure or a kill costs nothing."""
    scratch = build.folder / "src.partial"
    fs.remove(scratch)
    scratch.mkdir()
    try:
        fresh = _lazy.repository.Repository(scratch, log, build)
        found = fresh.fetch(location(build), build.recipe.rev, commit)
        version = fresh.describe(found)
        if old and (old.commit, old.version) == (found, version):
            return old
        fresh.check_out(found, location(build))
        edits.discard_tree(build, log)
        asked = inputs(build)
        pin = Pin(found, version, fresh.tips(), os.urandom(8).hex(), asked.source, asked.revision)
        edits.save_pin(build, pin)
        scratch.rename(build.source)
        return pin
    finally:
        fs.remove(scratch)
