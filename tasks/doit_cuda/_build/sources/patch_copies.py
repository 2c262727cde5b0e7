"""Keeps each patch as it was last applied. The shell empties a patch for `doit diff > PATCH` before we can read it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..._core import fs
from ..._core.errors import Error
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


@contextmanager
def restored_on_error(builds: Sequence[Build]) -> Iterator[None]:
    """Surrounds `doit diff`, so that an error leaves no patch of these recipes emptied."""
    try:
        yield
    except Error as error:
        names = [name for build in builds for name in _restore_emptied(build)]
        error.args += tuple(f"{name} is back as it was last applied." for name in names)
        raise


def _restore_emptied(build: Build) -> list[str]:
    """Returns the names of the patches that were put back."""
    restored = []
    for name in build.recipe.patches:
        patch = build.project.root / name
        if patch.is_file() and not patch.stat().st_size and (text := read(build, name)):
            patch.write_bytes(text)
            restored.append(name)
    return restored
