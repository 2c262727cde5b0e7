"""The files that a build has made outside its build folder. make would take them for up to date in the next build."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import FOLDER, LONG_AGO, MISSING, is_aged
from .._core.log import Log
from .._store.keys import digest_of
from .plan import Build
from .sources import edits

#: Each path outside the build folder that a run changed, with the version that was there before.
Changes = Mapping[str, str | None]
_MILLISECOND = 10**6


class _Stray(NamedTuple):
    digest: str
    step: str
    #: This is false for a file that was there before, and that the build only rewrote.
    is_new: bool
    mtime_ns: int = 0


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
    """Surrounds a run. Outside our own folder we remove nothing, as the project may not make a file a second time.

    There the files get old times for the length of the run. Such an archive is removed when `ar` starts on it.
    """
    backup = edits.name_backup_folder(build)
    saved = _copy_users_work(build, backup)
    remove(build, step)
    known = _load(build)
    files = list(filter(os.path.isfile, list_made(build, step)))
    ranks = {mtime_ns: rank for rank, mtime_ns in enumerate(sorted({known[path].mtime_ns for path in files}))}
    for path in files:  # they keep their order, as in a release that ships `configure` with its sources
        _set_time(path, LONG_AGO + ranks[known[path].mtime_ns] * _MILLISECOND)
    try:
        yield
    finally:
        still_the_users = _drop_needless_copies(build, backup, saved, log)
        note(build, step, {path: before for path, before in get_changes().items() if path not in still_the_users})


def note(build: Build, step: str, changes: Changes) -> None:
    known, strays = _load(build), _load_unchanged(build)
    for path, stray in strays.items():
        if is_aged(os.stat(path).st_mtime_ns):  # a build by hand must not find the time that we gave it
            _set_time(path, stray.mtime_ns)
    # A file that the user has edited stays known, so that it is saved before each run.
    strays |= {path: stray for path, stray in known.items() if os.path.exists(path)}
    for path, before in sorted(changes.items()):
        if "/.git/" not in path and os.path.exists(path) and not os.path.islink(path):
            folder = strays.get(os.path.dirname(path))
            is_new = known[path].is_new if path in known else before == MISSING or bool(folder and folder.is_new)
            strays[path] = _Stray(build.project.cache.digest(path), step, is_new, os.stat(path).st_mtime_ns)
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
    repositories = (path for path in known if path.endswith("/.git") and edits.has_local_work(Path(path)))
    kept = (path for path in (*users, *repositories) if path.startswith(f"{build.source}/"))
    names = sorted(os.path.relpath(path, build.source) for path in kept)
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/.git"):
            shutil.copytree(build.source / name, backup / name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(build.source / name, backup / name)
    return names


def _drop_needless_copies(build: Build, backup: Path, names: list[str], log: Log) -> set[str]:
    """Returns the paths that are still as the user left them."""
    digest, shown = build.project.cache.digest, build.project.shown
    kept = set()
    for name in names:
        path = build.source / name
        is_kept = edits.has_local_work(path) if path.name == ".git" else digest(str(backup / name)) == digest(str(path))
        if not is_kept:
            log.say(f"warning: the project has replaced your {shown(path)}; see {shown(backup / name)}")
            continue
        kept.add(str(path))
        fs.remove(backup / name)
        for folder in Path(name).parents:
            fs.remove_unless_filled(backup / folder)
    return kept
