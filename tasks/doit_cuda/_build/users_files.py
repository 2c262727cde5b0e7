"""Saves what the user has put into a build folder, which each build resets and `doit clean` removes.

A compiler's message leads to the copy of the source, so people edit there. They also run programs there, which
leave results. After each step we note the digest of every file; whatever differs later is the user's.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
_COMPILED_MAGIC = (b"\x7fELF", b"!<ar")


def is_compiled(path: str | Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _COMPILED_MAGIC


def _take_digests(project: Project, type_dir: Path) -> dict[str, str]:
    top = f"{type_dir}/build"
    names = (name for name in fs.walk(Path(top)) if not (is_litter(name) or _TOOLS_OWN.fullmatch(name)))
    paths = {name: f"{top}/{name}" for name in names}
    return {name: project.cache.digest(path) for name, path in paths.items() if not os.path.islink(path)}


def find(project: Project, type_dir: Path) -> list[str]:
    """Returns the names of the user's files in the build folder of `type_dir`. What was compiled is not among them."""
    recorded = fs.load(type_dir / _RECORD)
    if recorded is None:
        return []
    top = type_dir / "build"
    changed = (name for name, digest in _take_digests(project, type_dir).items() if recorded.get(name) != digest)
    return [name for name in changed if (top / name).is_file() and not is_compiled(top / name)]


def move_aside(build: Build, type_dir: Path, names: list[str]) -> str:
    """Returns a message that says where the files are now."""
    backup = edits.name_backup_folder(build)
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        (type_dir / "build" / name).rename(backup / name)
    shown = build.project.shown
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"your files in {shown(type_dir / 'build')} ({', '.join(names[:3])}{more}) were moved to {shown(backup)}"


@contextmanager
def saved_first(build: Build, log: Log) -> Iterator[None]:
    """Surrounds work that may reset the build folder."""
    if names := find(build.project, build.type_dir):
        log.say(f"warning: {move_aside(build, build.type_dir, names)}; only an edit of the source is built")
    with left_in_place(build, users_names=[]):
        yield


@contextmanager
def left_in_place(build: Build, users_names: list[str]) -> Iterator[None]:
    """Surrounds work that writes into the build folder. What the work writes is not the user's."""
    record = build.type_dir / _RECORD
    record.unlink(missing_ok=True)
    try:
        yield
    finally:
        digests = _take_digests(build.project, build.type_dir)
        fs.save(record, digests | dict.fromkeys(users_names, ""))
