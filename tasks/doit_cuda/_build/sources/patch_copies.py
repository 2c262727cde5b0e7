"""Keeps each patch as it was last applied, for the user who types `doit diff > PATCH` in place of amend=true.

The shell has then emptied the patch before we can read it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..._core import fs, process
from ..._core.errors import Error
from ..._store.keys import digest_of
from ..environment import GIT_LOCATIONS
from ..plan import Build


def _file_of_copy(build: Build, name: str) -> Path:
    """The copy outlasts `doit clean`."""
    return build.project.writable_cache("patches") / digest_of(os.path.abspath(build.project.root / name))


def _file_of_known_versions(build: Build, name: str) -> Path:
    """Lists the digests of the versions of a patch that hold nothing which the source lacks."""
    return _file_of_copy(build, name).with_suffix(".digests")


def _read_from_git(patch: Path) -> bytes:
    """The result is empty for a patch that git does not track."""
    env = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
    return process.capture(["git", "cat-file", "--filters", f":./{patch.name}"], cwd=patch.parent, env=env).stdout


def keep(build: Build) -> None:
    for name in build.recipe.patches if build.recipe.name in build.plan.own else ():
        patch = build.project.root / name
        if patch.is_file() and patch.stat().st_size:
            fs.write(_file_of_copy(build, name), patch.read_bytes(), mode=0o600)
            known = [fs.digest(read(build, name)), fs.digest(_read_from_git(patch))]
            fs.save(_file_of_known_versions(build, name), known)


def note_made_anew(build: Build, name: str, text: bytes, *, was_emptied: bool) -> None:
    """Raises an error if git has gained a version of an emptied patch since it was applied, which `text` lacks."""
    known = fs.load(_file_of_known_versions(build, name))
    if not known:
        return
    in_git = _read_from_git(build.project.root / name)
    if was_emptied and in_git and fs.digest(in_git) not in known:
        raise Error(
            f"{name} has changed in git since it was last applied, and the new patch would revert that change.",
            f"Run `git restore {name}` and `doit patch:{build.name}`, and then run this again.",
        )
    fs.save(_file_of_known_versions(build, name), [*known, fs.digest(text)])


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
        error.args += tuple(f"{name} was restored to the version that was last applied." for name in names)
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
