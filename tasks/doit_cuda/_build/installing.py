"""`doit install`: puts recipes into a folder of the user's, in which they work without .work/."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._core.text import list_briefly
from .._store.folders import scratch_folder
from .builders.builder import Builder
from .builders.system_choice import load_builder
from .building import holding_source
from .incremental import build_incrementally
from .plan import Build
from .run_paths import RunPaths, holds, writable
from .sources.users_files import UsersFiles


def install(builds: Sequence[Build], prefix: Path) -> None:
    """The recipes that they need are installed too. No file in the prefix is removed, and none is ours to clean."""
    wanted = {each.name: each for build in builds for each in (build, *build.needs)}
    _make_prefix(prefix)
    installed: list[Path] = []
    for build in sorted(wanted.values(), key=lambda build: len(build.needs)):
        log = Log(build.log("install"), f"install:{build.name}")
        with holding_source(build):
            paths = _install_recipe(build, prefix, installed, log)
        _rename_install_dirs(build, prefix, paths, log)
        installed += paths
        if paths:
            names = [str(path.relative_to(prefix)) for path in paths if ".dist-info/" not in str(path)]
            log.say(f"{list_briefly(names)} in {build.project.shown(prefix)}")
        else:
            log.say("it has nothing to install")
    if not installed:
        raise Error(
            f"{', '.join(wanted)} installed nothing in {prefix}.",
            "Give the project rules to install, such as CMake's install(), or list the files in the recipe's outputs.",
        )


def _install_recipe(build: Build, prefix: Path, installed_before: Sequence[Path], log: Log) -> list[Path]:
    builder = load_builder(build, build.configuration.system)
    if not builder.depends_on_prefix():
        return _install_files(builder, prefix, installed_before, log)
    paths = _install_files(_build_again(build, prefix, log), prefix, installed_before, log)
    _build_again(build, None, log)
    return paths


def _make_prefix(prefix: Path) -> None:
    try:
        prefix.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot install in {prefix}: {error.strerror}.", "Name a folder that you can write to.") from None


def _build_again(build: Build, users_prefix: Path | None, log: Log) -> Builder:
    """Configures and builds for a prefix, which the project may compile in. Only the jobs that differ run."""
    builder = load_builder(build, build.configuration.system, users_prefix)
    with UsersFiles(build).saved_first(log):
        builder.configure(log)
    build_incrementally(builder, log)
    if build.is_needed and not users_prefix:
        builder.install(log)
    return builder


def _install_files(builder: Builder, prefix: Path, installed_before: Sequence[Path], log: Log) -> list[Path]:
    """Returns the files and links that were installed."""
    build = builder.build
    with scratch_folder(build.type_dir / "build.old") as scratch:
        files: dict[Path, Path] = {}
        elsewhere = []
        for place, file in builder.stage(prefix, scratch, log).items():
            moved = _move_to_prefix(place, build, prefix)
            if moved.is_relative_to(prefix):
                files[moved] = file
            else:
                elsewhere.append(str(place))
        if elsewhere:
            log.say(f"warning: left out {list_briefly(elsewhere)}, which the install rules put outside the prefix")
        for place in [place for place, file in files.items() if file.is_dir() and not file.is_symlink()]:
            place.mkdir(parents=True, exist_ok=True)
            del files[place]
        files = files or _list_outputs(build, prefix)
        for place, file in files.items():
            with fs.replacing(place) as copy:
                if file.is_symlink():
                    copy.symlink_to(_move_to_prefix(file.readlink(), build, prefix))
                else:
                    shutil.copy2(file, copy)
    paths = sorted(files)
    RunPaths(build, prefix, [*installed_before, *paths], log).mend([path for path in paths if not path.is_symlink()])
    return paths


def _move_to_prefix(path: Path, build: Build, prefix: Path) -> Path:
    """A rule or a link may name the install folder in .work/ of the recipe, or of one that it needs."""
    for each in (build, *build.needs):
        if path.is_relative_to(each.install_dir):
            return prefix / path.relative_to(each.install_dir)
    return path


def _list_outputs(build: Build, prefix: Path) -> dict[Path, Path]:
    """These are installed if the project has no rules to install. An output may be a folder, or a link to a file."""
    files: dict[Path, Path] = {}
    for name, output in zip(build.recipe.outputs, build.outputs, strict=True):
        if output.is_dir():
            files |= {prefix / name / inner: output / inner for inner in fs.walk(output)}
        else:
            files[prefix / name] = output.resolve()
    return files


def _rename_install_dirs(build: Build, prefix: Path, paths: Sequence[Path], log: Log) -> None:
    """A project writes its own install folder in .work/, and those of its needs, into files such as NAME.pc."""
    for each in (build, *build.needs):
        old = os.fsencode(each.install_dir)
        for path in (path for path in paths if holds(path, old)):
            if holds(path, b"\0"):
                fact = f"{build.project.shown(path)} has {build.project.shown(each.install_dir)} compiled in"
                log.say(f"warning: {fact}; give the project your prefix in the recipe's defines")
            else:
                with writable(path):
                    path.write_bytes(path.read_bytes().replace(old, os.fsencode(prefix)))
