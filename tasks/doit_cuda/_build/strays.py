"""The files that a build has made outside its build folder. make would take them for up to date in the next build."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import LONG_AGO, MISSING, is_aged
from .._store.keys import digest_of
from .plan import Build
from .relocation import Relocation

#: Each path outside the build folder that a run changed, with the version that was there before.
Changes = Mapping[str, str | None]
_MILLISECOND = 10**6


class _Stray(NamedTuple):
    digest: str
    step: str
    #: This is false for a file that was there before, and that the build only rewrote.
    is_new: bool
    mtime_ns: int = 0


def _record_file(build: Build, folder: Path) -> Path:
    """The record of the build in `folder` outlasts `doit clean`, as the files in the user's folders do."""
    return build.project.writable_cache("strays") / f"{digest_of(str(folder))}.json"


def follow_move(build: Build, old_root: str) -> None:
    """Takes over the record of a project that was moved or copied."""
    old = fs.load(_record_file(build, old_root / build.folder.relative_to(build.project.root))) or {}
    relocate = Relocation({"<project>": old_root}, {"<project>": str(build.project.root)})
    if old:
        moved = {relocate(path): fields for path, fields in old.items()}
        fs.save(_record_file(build, build.folder), moved | _load(build))


def _read(record_file: Path) -> dict[str, _Stray]:
    return {path: _Stray(*fields) for path, fields in (fs.load(record_file) or {}).items()}


def _is_in_users_source(build: Build, path: str) -> bool:
    return path.startswith(f"{build.source}/") and not path.startswith(f"{build.project.work}/")


def _load(build: Build) -> dict[str, _Stray]:
    """What another build of the project has generated in the same source counts as this one's too."""
    strays = _read(_record_file(build, build.folder))
    for folder in set(build.project.work.glob("[!.]*")) - {build.folder}:
        for path, theirs in _read(_record_file(build, folder)).items():
            if _is_in_users_source(build, path):
                ours = strays.get(path, theirs)
                latest = theirs if build.project.cache.digest(path) == theirs.digest else ours
                strays[path] = latest._replace(is_new=ours.is_new or theirs.is_new)
    return strays


def _load_unchanged(build: Build) -> dict[str, _Stray]:
    """A file that someone has changed since is no longer the build's."""
    return {path: stray for path, stray in _load(build).items() if build.project.cache.digest(path) == stray.digest}


def list_unchanged(build: Build) -> set[str]:
    return set(_load_unchanged(build))


def list_written(build: Build, step: str) -> list[str]:
    return [path for path, stray in _load_unchanged(build).items() if stray.step == step]


def list_made(build: Build, step: str) -> list[str]:
    """Returns the new files of a folder before that folder."""
    strays = _load_unchanged(build).items()
    return sorted((path for path, stray in strays if stray.step == step and stray.is_new), reverse=True)


def remove(build: Build, step: str) -> None:
    """Removes those that lie in the recipe's own folder. `reset_source` deals with those in our copy of the source."""
    for path in list_made(build, step):
        if path.startswith(f"{build.folder}/") and not path.startswith(f"{build.folder}/src/"):
            fs.remove_unless_filled(path)


@contextmanager
def made_anew(build: Build, step: str, get_changes: Callable[[], Changes]) -> Iterator[None]:
    """Surrounds a run. Outside our own folder we remove nothing, as the project may not make a file a second time.

    There the files get old times for the length of the run. Such an archive is removed when `ar` starts on it.
    """
    remove(build, step)
    known = _load(build)
    files = list(filter(os.path.isfile, list_made(build, step)))
    ranks = {mtime_ns: rank for rank, mtime_ns in enumerate(sorted({known[path].mtime_ns for path in files}))}
    for path in files:  # they keep their order, as in a release that ships `configure` with its sources
        _set_time(path, LONG_AGO + ranks[known[path].mtime_ns] * _MILLISECOND)
    try:
        yield
    finally:
        note(build, step, get_changes())


def note(build: Build, step: str, changes: Changes) -> None:
    known, strays = _load(build), _load_unchanged(build)
    for path, stray in strays.items():
        if is_aged(os.stat(path).st_mtime_ns):  # a build by hand must not find the time that we gave it
            _set_time(path, stray.mtime_ns)
    # A file that the user has edited stays known, as the build may write it again.
    strays |= {path: stray for path, stray in known.items() if os.path.exists(path)}
    for path, before in sorted(changes.items()):
        if "/.git/" not in path and os.path.exists(path) and not os.path.islink(path):
            folder = strays.get(os.path.dirname(path))
            is_new = known[path].is_new if path in known else before == MISSING or bool(folder and folder.is_new)
            strays[path] = _Stray(build.project.cache.digest(path), step, is_new, os.stat(path).st_mtime_ns)
    if strays != known:
        fs.save(_record_file(build, build.folder), strays)


def _set_time(path: str, time_ns: int) -> None:
    with suppress(PermissionError):  # another account's build made it
        os.utime(path, ns=(time_ns, time_ns))
