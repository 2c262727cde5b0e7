"""Scratch folders, and the folders in cache_dir that are made once for all projects."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._core import fs
from .._core.locks import Lock
from .._project.project import Project

#: This file is written last, so a shared folder without it was never finished.
COMPLETE = ".complete"


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yields `path` as an empty folder, and removes it afterwards unless the block has renamed it."""
    fs.remove(path)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        fs.remove(path)


def find_shared(project: Project, kind: str, pattern: str) -> list[Path]:
    """Returns the finished folders that match, the oldest first, so that a later download changes no build."""
    # cache_dir may be read-only, and still hold what an administrator put there.
    parents = (project.shared_cache / kind, project.work / ".cache" / kind)
    markers = [marker for parent in parents for marker in parent.glob(f"{pattern}/{COMPLETE}")]
    return [marker.parent for marker in sorted(markers, key=os.path.getmtime)]


def make_shared(
    project: Project,
    kind: str,
    name: str,
    fill: Callable[[Path], None],
    is_intact: Callable[[Path], bool] = lambda folder: True,
) -> Path:
    """Returns the folder KIND/NAME of the cache, after `fill` has filled it if nobody had yet.

    The folder is filled in its final place, because conda and venv write that path into their files.
    """
    for folder in find_shared(project, kind, name):
        if is_intact(folder):
            return folder
    folder = project.writable_cache(kind) / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Lock(folder.with_name(f".{name}.lock"), f"another download of {name}"):
        if (folder / COMPLETE).exists() and is_intact(folder):  # whoever held the lock has made it
            return folder
        fs.remove(folder)
        folder.mkdir()
        try:
            fill(folder)
        except BaseException:
            fs.remove(folder)
            raise
        (folder / COMPLETE).touch()
    return folder
