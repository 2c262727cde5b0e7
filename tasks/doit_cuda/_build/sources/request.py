"""Which source and which commit a recipe asks for."""

import os
import re
from typing import NamedTuple

from ..._core.credentials import redact
from ..plan import Build


class CloneSettings(NamedTuple):
    source: str
    revision: str | None
    pinned_commit: str | None
    checksum: str | None


def source_url(build: Build) -> str:
    """Returns the recipe's `git` or `url`, with a local path made absolute."""
    url = build.recipe.git or build.recipe.url or ""
    is_remote = "://" in url or re.match(r"[^/]+:", url)
    return url if is_remote else os.path.normpath(build.project.root / os.path.expanduser(url))


def find_pinned_commit(build: Build) -> str | None:
    """Returns the commit that the recipe, the plain build or the lock names."""
    recipe = build.recipe
    if recipe.commit or not recipe.git:
        return recipe.commit
    if build.leader and not build.project.lock.in_force:
        return build.leader.checkout.commit
    entry = build.project.lock.get("commits", recipe.name)
    return entry.commit if entry and entry.rev == recipe.rev else None


def clone_settings(build: Build) -> CloneSettings:
    recipe = build.recipe
    source = str(build.origin) if recipe.path else redact(source_url(build))
    return CloneSettings(source, recipe.rev, find_pinned_commit(build), recipe.sha256)


def why_clone_again(build: Build) -> str:
    if not build.recipe.git or build.recipe.commit:
        return ""
    if build.project.settings.update:
        return "update=true was given"
    if build.project.lock.in_force and not find_pinned_commit(build):
        return "the lock file names no commit for this recipe"
    return ""
