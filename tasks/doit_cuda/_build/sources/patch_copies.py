"""Keeps each patch as it was last applied. The shell empties a patch for `doit diff > PATCH` before we can read it."""

import os
from pathlib import Path

from ..._core import fs
from ..._store.keys import digest_of
from ..plan import Build


def _file_of_copy(build: Build, name: str) -> Path:
    """The copy outlasts `doit clean`."""
    return build.project.writable_cache("patches") / digest_of(os.path.abspath(build.project.root / name))


def keep(build: Build) -> None:
    for name in build.recipe.patches if build.recipe.name in build.plan.own else ():
        patch = build.project.root / name
        if patch.is_file() and patch.stat().st_size:
            with fs.replacing(_file_of_copy(build, name)) as scratch:
                scratch.touch(0o600)
                scratch.write_bytes(patch.read_bytes())


def read(build: Build, name: str) -> bytes:
    copy = _file_of_copy(build, name)
    return copy.read_bytes() if copy.is_file() else b""


def restore_emptied(build: Build) -> list[str]:
    """Returns the names of the patches that were put back."""
    restored = []
    for name in build.recipe.patches:
        patch = build.project.root / name
        if patch.is_file() and not patch.stat().st_size and (text := read(build, name)):
            patch.write_bytes(text)
            restored.append(name)
    return restored
