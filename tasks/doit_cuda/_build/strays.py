"""The files that a build has made beside its build folder, or in its source. make would take them for up to date."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .._core import fs
from .._core.cache import FOLDER, LONG_AGO, MISSING
from .._project.project import Project
from .plan import Build

_RECORD = "strays.json"


def _load_unchanged(project: Project, type_dir: Path) -> dict[str, str]:
    """A file that someone has changed since is no longer the build's."""
    digests = fs.load(type_dir / _RECORD) or {}
    return {path: digest for path, digest in digests.items() if project.cache.digest(path) == digest}


def note(build: Build, versions_before: Mapping[str, str | None]) -> None:
    """`versions_before` has each path outside the build folder that a run changed."""
    known = fs.load(build.type_dir / _RECORD) or {}
    digests = _load_unchanged(build.project, build.type_dir)
    for path, before in versions_before.items():
        is_near = path.startswith((f"{build.folder}/", f"{build.source}/")) and "/.git/" not in path
        if is_near and (before == MISSING or path in known) and os.path.exists(path) and not os.path.islink(path):
            digests[path] = build.project.cache.digest(path)
    if digests or known:
        fs.save(build.type_dir / _RECORD, digests)


def outdate(build: Build) -> None:
    """Has the next build make them again. We remove nothing from a source, so there they get an old time."""
    remove(build.project, build.folder, build.type_dir)
    for path, digest in _load_unchanged(build.project, build.type_dir).items():
        if digest != FOLDER and path.startswith(f"{build.source}/"):
            os.utime(path, ns=(LONG_AGO, LONG_AGO))


def remove(project: Project, recipe_folder: Path, type_dir: Path) -> None:
    """Removes those that lie in the recipe's folder, but not in its src/."""
    for path, digest in sorted(_load_unchanged(project, type_dir).items(), reverse=True):
        if path.startswith(f"{recipe_folder}/") and not path.startswith(f"{recipe_folder}/src/"):
            with suppress(OSError):  # a folder may hold other files by now
                os.rmdir(path) if digest == FOLDER else os.unlink(path)
