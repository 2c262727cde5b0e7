"""Saves what the user has put into a build folder, which each build resets and `doit clean` removes.

A compiler's message leads to the copy of the source, so people edit there. They also run programs there, which
leave results. Around each step we note the digest of every file; whatever differs later is the user's.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.log import Log
from .._project.project import Project
from .._trace.inputs import is_litter
from .plan import Build
from .sources import edits

_RECORD = "built.json"
# CMake, Ninja, clangd and pytest keep these up by themselves.
_TOOLS_OWN = re.compile(
    r"(.*/)?((CMakeFiles|Testing|\.cache|\.pytest_cache)/.*|\.ninja_\w+|install_manifest\w*\.txt|.*\.o\.d)"
)
_STASH = ".git/refs/stash"
_COMPILED_MAGIC = (b"\x7fELF", b"!<ar")


class _Record(NamedTuple):
    digests: dict[str, str]
    #: This is false during a build, and after a kill. A file that is not listed may then be an output.
    is_complete: bool


def _load_record(type_dir: Path) -> _Record:
    return _Record(*fs.load(type_dir / _RECORD) or ({}, False))


def is_compiled(path: str | Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _COMPILED_MAGIC


def _take_digests(project: Project, type_dir: Path) -> dict[str, str]:
    top = f"{type_dir}/build"
    names = (name for name in fs.walk(Path(top)) if not (is_litter(name) or _TOOLS_OWN.fullmatch(name)))
    paths = {name: f"{top}/{name}" for name in (*names, _STASH)}
    return {name: project.cache.digest(path) for name, path in paths.items() if not os.path.islink(path)}


def find(project: Project, type_dir: Path) -> list[str]:
    """Returns the names of the user's files in the build folder of `type_dir`."""
    record = _load_record(type_dir)

    def is_the_users(name: str, digest: str) -> bool:
        path, is_known = type_dir / "build" / name, bool(record.digests.get(name))
        if record.digests.get(name) == digest or not (is_known or record.is_complete) or not path.is_file():
            return False
        return not ((is_known or name.endswith(".o")) and is_compiled(path))  # it was only built again by hand

    digests = _take_digests(project, type_dir) if record.digests else {}
    return [".git" if name == _STASH else name for name, digest in digests.items() if is_the_users(name, digest)]


def move_aside(build: Build, type_dir: Path, names: list[str]) -> str:
    """Returns a message that says where the files are now."""
    backup = edits.name_backup_folder(build)
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        (type_dir / "build" / name).rename(backup / name)
    shown = build.project.shown
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"your files in {shown(type_dir / 'build')} ({', '.join(names[:3])}{more}) were moved to {shown(backup)}"


def save(build: Build, log: Log) -> None:
    """Call this before the build folder may be reset."""
    if names := find(build.project, build.type_dir):
        log.say(f"warning: {move_aside(build, build.type_dir, names)}; only an edit of the source is built")
    (build.type_dir / _RECORD).unlink(missing_ok=True)


def note_start(build: Build) -> None:
    fs.save(build.type_dir / _RECORD, _Record(_take_digests(build.project, build.type_dir), is_complete=False))


def note_end(build: Build, is_ours: Callable[[str], bool] = lambda path: True) -> None:
    """`is_ours` tells whether it was a tool of ours that changed a path since the last note."""
    before, digests = _load_record(build.type_dir).digests, _take_digests(build.project, build.type_dir)
    for name in digests:
        if not is_ours(f"{build.build_dir}/{name}"):
            digests[name] = before.get(name, "")
    fs.save(build.type_dir / _RECORD, _Record(digests, is_complete=True))


@contextmanager
def writing_beside(build: Build) -> Iterator[None]:
    """Surrounds a tool that writes into the build folder, and leaves the user's files where they are."""
    users_paths = {f"{build.build_dir}/{name}" for name in find(build.project, build.type_dir)}
    try:
        yield
    finally:
        note_end(build, lambda path: path not in users_paths)
