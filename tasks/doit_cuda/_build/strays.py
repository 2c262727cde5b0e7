"""The files that a build has made outside its build folder. make would take them for up to date in the next build."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import FOLDER, LONG_AGO, MISSING
from .._core.log import Log
from .._store.keys import digest_of
from .plan import Build
from .sources import edits

#: Each path outside the build folder that a run changed, with the version that was there before.
Changes = Mapping[str, str | None]

# Their tools keep the members that they find there.
_UPDATED_IN_PLACE = (".a", ".zip", ".jar")


class _Stray(NamedTuple):
    digest: str
    step: str
    #: This is false for a file that was there before, and that the build only rewrote.
    is_new: bool


def _record_file(build: Build) -> Path:
    """The record outlasts `doit clean`, as the files in the user's folders do."""
    return build.project.writable_cache("strays") / f"{digest_of(str(build.folder))}.json"


def _load(build: Build) -> dict[str, _Stray]:
    return {path: _Stray(*fields) for path, fields in (fs.load(_record_file(build)) or {}).items()}


def _load_unchanged(build: Build) -> dict[str, _Stray]:
    """A file that someone has changed since is no longer the build's."""
    return {path: stray for path, stray in _load(build).items() if build.project.cache.digest(path) == stray.digest}


def list_made(build: Build, step: str, *, is_new: bool = True) -> list[str]:
    """Returns the files of a folder before that folder."""
    strays = _load_unchanged(build).items()
    return sorted((path for path, stray in strays if (stray.step, stray.is_new) == (step, is_new)), reverse=True)


def remove(build: Build, step: str) -> None:
    """Removes those that lie in the recipe's own folder."""
    for path in list_made(build, step):
        if path.startswith(f"{build.folder}/"):
            fs.remove_unless_filled(path)


@contextmanager
def made_anew(build: Build, step: str, get_changes: Callable[[], Changes], log: Log) -> Iterator[None]:
    """Surrounds a run. Outside our own folder the old files only get an old time, unless they are archives."""
    backup = edits.name_backup_folder(build)
    saved = _copy_users_work(build, backup)
    remove(build, step)
    for path in filter(os.path.isfile, list_made(build, step)):
        if path.startswith(f"{build.source}/") and path.endswith(_UPDATED_IN_PLACE):
            os.unlink(path)
        else:
            _set_time(path, LONG_AGO)
    try:
        yield
    finally:
        note(build, step, get_changes())
        _drop_needless_copies(build, backup, saved, log)


def note(build: Build, step: str, changes: Changes) -> None:
    known, strays = _load(build), _load_unchanged(build)
    for path in strays:
        if os.stat(path).st_mtime_ns == LONG_AGO:  # a build by hand must not find the time that we gave it
            _set_time(path, time.time_ns())
    for path, before in sorted(changes.items()):
        if "/.git/" not in path and os.path.exists(path) and not os.path.islink(path):
            is_in_new_folder = os.path.dirname(path) in strays or os.path.isdir(path)
            is_new = known[path].is_new if path in known else before == MISSING or is_in_new_folder
            strays[path] = _Stray(build.project.cache.digest(path), step, is_new)
    if strays != known:
        fs.save(_record_file(build), strays)


def _set_time(path: str, time_ns: int) -> None:
    with suppress(PermissionError):  # another account's build made it
        os.utime(path, ns=(time_ns, time_ns))


def _copy_users_work(build: Build, backup: Path) -> list[str]:
    """A rerun writes each generated file again, and CMake empties the folder of a dependency that it downloads again.

    Returns the names of the files that the user has changed or added among the build's, which are now in `backup` too.
    """
    known, unchanged = _load(build), _load_unchanged(build)
    paths = set(known)
    for path, stray in known.items():
        if stray.digest == FOLDER and os.path.dirname(path) not in known and path.startswith(f"{build.source}/"):
            paths.update(f"{path}/{name}" for name in fs.walk(Path(path)))
    users = (path for path in paths.difference(unchanged) if os.path.isfile(path) and not os.path.islink(path))
    names = sorted(os.path.relpath(path, build.source) for path in users if path.startswith(f"{build.source}/"))
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(build.source / name, backup / name)
    return names


def _drop_needless_copies(build: Build, backup: Path, names: list[str], log: Log) -> None:
    digest, shown = build.project.cache.digest, build.project.shown
    for name in names:
        if digest(str(backup / name)) != digest(str(build.source / name)):
            log.say(f"warning: the project has replaced your {shown(build.source / name)}; see {shown(backup / name)}")
            continue
        (backup / name).unlink()
        for folder in Path(name).parents:
            fs.remove_unless_filled(backup / folder)
