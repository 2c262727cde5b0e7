"""The files that a build has made outside its build folder. make would take them for up to date in the next build."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import LONG_AGO, MISSING
from .._store.keys import digest_of
from .plan import Build


class _Stray(NamedTuple):
    digest: str
    step: str


def _record_file(build: Build) -> Path:
    """The record outlasts `doit clean`, as the files in the user's folders do."""
    return build.project.writable_cache("strays") / f"{digest_of(str(build.folder))}.json"


def _load(build: Build) -> dict[str, _Stray]:
    return {path: _Stray(*fields) for path, fields in (fs.load(_record_file(build)) or {}).items()}


def _keep_unchanged(build: Build, strays: dict[str, _Stray]) -> dict[str, _Stray]:
    """A file that someone has changed since is no longer the build's."""
    return {path: stray for path, stray in strays.items() if build.project.cache.digest(path) == stray.digest}


def list_made(build: Build, step: str) -> list[str]:
    """Returns the files of a folder before that folder."""
    strays = _keep_unchanged(build, _load(build))
    return sorted((path for path, stray in strays.items() if stray.step == step), reverse=True)


def note(build: Build, step: str, versions_before: Mapping[str, str | None]) -> None:
    """`versions_before` has each path outside the build folder that a run changed."""
    known = _load(build)
    strays = _keep_unchanged(build, known)
    for path in strays:
        if os.stat(path).st_mtime_ns == LONG_AGO:  # a build by hand must not find the time that we gave it
            _set_time(path, time.time_ns())
    for path, before in versions_before.items():
        is_the_builds = before == MISSING or path in known
        if is_the_builds and "/.git/" not in path and os.path.exists(path) and not os.path.islink(path):
            strays[path] = _Stray(build.project.cache.digest(path), step)
    if strays != known:
        fs.save(_record_file(build), strays)


def outdate(build: Build, step: str) -> None:
    """Has the step make them again. Outside our own folder we remove nothing, so there they get an old time."""
    remove(build, step)
    for path in filter(os.path.isfile, list_made(build, step)):
        _set_time(path, LONG_AGO)


def remove(build: Build, step: str) -> None:
    """Removes those that lie beside the build folder. sources/reset.py deals with those in src/."""
    for path in list_made(build, step):
        if path.startswith(f"{build.folder}/") and not path.startswith(f"{build.folder}/src/"):
            fs.remove_unless_filled(path)


def _set_time(path: str, time_ns: int) -> None:
    with suppress(PermissionError):  # another account's build made it
        os.utime(path, ns=(time_ns, time_ns))
