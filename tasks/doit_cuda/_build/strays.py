"""The files that a build has made beside its build folder, or in its source. make would take them for up to date."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .._core import fs
from .._core.cache import FOLDER, LONG_AGO, MISSING
from .._project.project import Project
from .plan import Build


def _load_unchanged(project: Project, record: Path) -> dict[str, str]:
    """A file that someone has changed since is no longer the build's."""
    digests = fs.load(record) or {}
    return {path: digest for path, digest in digests.items() if project.cache.digest(path) == digest}


def note(build: Build, step: str, versions_before: Mapping[str, str | None]) -> None:
    """`versions_before` has each path outside the build folder that a run changed."""
    record = build.step_file(step, "strays")
    known, digests = fs.load(record) or {}, _load_unchanged(build.project, record)
    for path in digests:
        if os.stat(path).st_mtime_ns == LONG_AGO:  # a build by hand must not find the time that we gave it
            os.utime(path)
    for path, before in versions_before.items():
        is_near = path.startswith((f"{build.folder}/", f"{build.source}/")) and "/.git/" not in path
        if is_near and (before == MISSING or path in known) and os.path.exists(path) and not os.path.islink(path):
            digests[path] = build.project.cache.digest(path)
    if digests or known:
        fs.save(record, digests)


def outdate(build: Build, step: str) -> None:
    """Has the step make them again. We remove nothing from the user's source, so there they get an old time."""
    record = build.step_file(step, "strays")
    remove(build.project, build.folder, record)
    for path, digest in _load_unchanged(build.project, record).items():
        if digest != FOLDER and path.startswith(f"{build.source}/"):
            os.utime(path, ns=(LONG_AGO, LONG_AGO))


def remove(project: Project, recipe_folder: Path, record: Path) -> None:
    """Removes those that lie in the recipe's folder. What the build step made in src/ stays, as CMake may list it."""
    spared = (f"{recipe_folder}/src/",) if record.stem == "build" else ()
    for path, digest in sorted(_load_unchanged(project, record).items(), reverse=True):
        if path.startswith(f"{recipe_folder}/") and not path.startswith(spared):
            with suppress(OSError):  # a folder may hold other files by now
                os.rmdir(path) if digest == FOLDER else os.unlink(path)
