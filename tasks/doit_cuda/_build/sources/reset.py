"""Takes back what a CMake project has written into .work/NAME/src, so that it is built as from nothing."""

import os
from collections.abc import Collection

from ..._core import fs
from ..._core.log import Log
from ..plan import Build
from . import edits, patch
from .repository import Repository


def reset_source(build: Build, log: Log, only: Collection[str] | None = None) -> None:
    """`only` has paths. A file that the user has changed since stays."""
    names = [name for name in edits.list_generated(build) if only is None or f"{build.source}/{name}" in only]
    names = _spare_folders_with_edits(build, names)
    if not names:
        return
    for name in sorted(names, reverse=True):  # the files of a folder come before that folder
        git_dir = build.source / name / ".git"
        if git_dir.is_dir() and os.listdir(git_dir.parent) == [".git"] and not edits.has_local_work(git_dir):
            fs.remove(git_dir)
        fs.remove_unless_filled(build.source / name)
    written = edits.load_written(build)
    if build.recipe.git:
        repository = Repository(build.source, log)
        repository.restore(set(repository.list_tracked()).intersection(names).difference(written))
    if not written.keys().isdisjoint(names):
        patch.run(build, log)
    edits.forget_generated(build, names)


def _spare_folders_with_edits(build: Build, names: list[str]) -> list[str]:
    """A project unpacks a dependency only if its folder is missing, so a folder that must stay is left whole."""
    generated = set(edits.list_generated(build))
    tops = (name for name in names if os.path.dirname(name) not in generated and (build.source / name).is_dir())
    spared = tuple(
        f"{top}/" for top in tops if any(f"{top}/{name}" not in generated for name in fs.walk(build.source / top))
    )
    return [name for name in names if not f"{name}/".startswith(spared)]
