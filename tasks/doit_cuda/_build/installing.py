"""`doit install`: puts recipes into a folder of the user's, in which they work without .work/."""

import mmap
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._core.text import list_briefly
from .builders.builder import Builder
from .builders.system_choice import load_builder
from .plan import Build
from .run_paths import RunPaths, writable


def install(builds: Sequence[Build], prefix: Path) -> None:
    """The recipes that they need are installed too. No file in the prefix is removed, and none is ours to clean."""
    wanted = {each.name: each for build in builds for each in (build, *build.needs)}
    _make_prefix(prefix)
    installed: list[Path] = []
    for build in sorted(wanted.values(), key=lambda build: len(build.needs)):
        log = Log(build.log("install"), f"install:{build.name}")
        paths = _run_builder(build, prefix, log)
        installed += paths
        files = [path for path in paths if not path.is_symlink()]
        RunPaths(build, prefix, installed, log).mend(files)
        _rename_install_dirs(build, prefix, files, log)
        if paths:
            log.say(
                f"{list_briefly([str(path.relative_to(prefix)) for path in paths])} in {build.project.shown(prefix)}"
            )
        else:
            log.say("it has nothing to install")
    if not installed:
        raise Error(
            f"{', '.join(wanted)} installed nothing in {prefix}.",
            "Give the project rules to install, such as CMake's install(), or list the files in the recipe's outputs.",
        )


def _make_prefix(prefix: Path) -> None:
    try:
        prefix.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot install in {prefix}: {error.strerror}.", "Name a folder that you can write to.") from None


def _run_builder(build: Build, prefix: Path, log: Log) -> list[Path]:
    """Returns the files and links that were installed."""
    builder = load_builder(build, build.configuration.system)
    start = fs.next_tick(build.type_dir)
    builder.install_to(prefix, log)
    # A rule may name the prefix that the project was configured with.
    for path in _list_written(build.install_dir, start):
        with fs.replacing(prefix / path.relative_to(build.install_dir)) as copy:
            shutil.copy2(path, copy, follow_symlinks=False)
    skip = (build.project.work, build.project.shared_cache)
    paths = _list_written(prefix, start, skip)
    if not paths and build.outputs:  # it has no rules to install
        Builder.install_to(builder, prefix, log)
        paths = _list_written(prefix, start, skip)
    return paths


def _list_written(top: Path, since: int, skip: Sequence[Path] = ()) -> list[Path]:
    """Goes by the time of the last change of status, which an installer cannot set back."""
    paths = (top / name for name in fs.walk(top, frozenset(map(str, skip))))
    return [path for path in paths if os.path.lexists(path) and path.lstat().st_ctime_ns >= since]


def _holds(path: Path, text: bytes) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0


def _rename_install_dirs(build: Build, prefix: Path, files: list[Path], log: Log) -> None:
    """A project is configured with its install folder in .work/, and writes that into files such as NAME.pc."""
    for each in (build, *build.needs):
        old = os.fsencode(each.install_dir)
        for path in (path for path in files if _holds(path, old)):
            if _holds(path, b"\0"):
                fact = f"{build.project.shown(path)} has {build.project.shown(each.install_dir)} compiled in"
                log.say(f"warning: {fact}; give the recipe's defines the prefix, as CMAKE_INSTALL_PREFIX")
                continue
            with writable(path):
                path.write_bytes(path.read_bytes().replace(old, os.fsencode(prefix)))
