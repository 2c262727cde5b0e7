"""The clone step: a checkout of one commit in .work/NAME/src."""

from __future__ import annotations

import os
import re
from typing import Any

from .. import _console, _files
from .._errors import Error
from .._log import Log
from .plan import Build, Stamp


def location(build: Build) -> str:
    """The recipe's URL, with a local path made absolute."""
    url = build.recipe.git or ""
    is_remote = "://" in url or re.match(r"[^/]+:", url)
    return url if is_remote else os.path.normpath(build.project.root / os.path.expanduser(url))


def inputs(build: Build, stamp: Stamp | None) -> dict[str, Any]:
    recipe = build.recipe
    if not recipe.git:
        return {"the source": str(build.origin)}
    return {"the source": _console.redact(location(build)), "the revision": [recipe.rev, recipe.commit]}


def wants_update(build: Build) -> bool:
    wanted = build.project.settings.update and build.recipe.git and not build.recipe.commit
    return bool(wanted) and f"update {build.name}" not in build.plan.done


def run(build: Build, log: Log) -> Stamp:
    from . import edits

    if not build.recipe.git:
        if not build.origin.is_dir():
            raise Error(f"recipe {build.name}: path {build.recipe.path} is not a folder.", "Correct its path.")
        if edits.pin(build):  # it was a git recipe before
            edits.discard_tree(build, log)
        return Stamp({}, {}, [str(build.origin)], {"commit": "", "checkout": ""})

    from .repository import Repository

    asked = inputs(build, None)
    pin = edits.pin(build)
    commit = build.recipe.commit or (pin["commit"] if pin and pin["asked"] == asked and not wants_update(build) else "")
    kept = Repository(build.source, log, build)
    whole = pin is not None and kept.holds(pin["commit"])
    if not (pin and whole and pin["commit"] == commit):
        pin = _fetch(build, log, commit, pin if whole else None)
    _files.save(edits.pin_path(build), {**pin, "asked": asked})
    build.plan.done.add(f"update {build.name}")

    patched = edits.manifest(build)
    files = [name for name in kept.tracked() if name not in patched]
    kept.restore([name for name in files if not os.path.lexists(build.source / name)])
    present = [str(build.source / name) for name in (".git/HEAD", ".git/index", *files)]
    return Stamp({}, {}, present, {"commit": pin["commit"], "checkout": pin["checkout"]})


def _fetch(build: Build, log: Log, commit: str, old: dict[str, Any] | None) -> dict[str, Any]:
    """Check out beside the old tree and then swap, so that a failure or a kill costs nothing."""
    from . import edits
    from .repository import Repository

    scratch = build.folder / "src.partial"
    _files.remove(scratch)
    scratch.mkdir()
    try:
        fresh = Repository(scratch, log, build)
        found = fresh.fetch(location(build), build.recipe.rev, commit)
        version = fresh.describe(found)
        if old and (old["commit"], old["version"]) == (found, version):
            return old
        fresh.check_out(found, location(build))
        edits.discard_tree(build, log)
        pin = {"commit": found, "version": version, "tips": fresh.tips(), "checkout": os.urandom(8).hex()}
        _files.save(edits.pin_path(build), {**pin, "asked": inputs(build, None)})
        scratch.rename(build.source)
        return pin
    finally:
        _files.remove(scratch)
