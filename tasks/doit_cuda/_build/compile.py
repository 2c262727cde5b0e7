"""The build step: compile, link, and install for the recipes that need this one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import _files
from .._errors import Error, nearest
from .._log import Log
from . import edits
from .environment import for_tools, generator
from .ninja import Ninja
from .plan import Build
from .stamps import Made, Outcome
from .watch import Watch


def _namesakes(read: Iterable[str], listing: list[str]) -> list[str]:
    """Source files named like a file that was read. A new one may hide that file from an #include."""
    names = {path.rpartition("/")[2] for path in read}
    return [name for name in listing if name.rpartition("/")[2] in names]


def _every_source(build: Build, listing: list[str]) -> list[str]:
    return [str(build.source / name) for name in listing if not name.startswith(".")]


class Inputs(NamedTuple):
    list_of_targets: Sequence[str]
    list_of_outputs: Sequence[str]
    need_to_install: bool


class Notes(NamedTuple):
    #: The names of the files that were read; None if that could not be told, so that every source file counts.
    names: list[str] | None
    sources: list[str]


def inputs(build: Build) -> Inputs:
    return Inputs(build.recipe.targets, build.recipe.outputs, build.recipe.name in build.plan.needed)


def recheck(build: Build, saved: list[Any]) -> str:
    notes, listing = Notes(*saved), build.listing(build.source)
    now = listing if notes.names is None else _namesakes(notes.names, listing)
    return "" if now == notes.sources else "the list of source files changed"


def run(build: Build, log: Log) -> Outcome:
    listing = build.listing(build.source)
    digests = build.project.cache.digests
    if generator() == "Ninja":
        files, inputs_unknown = _with_ninja(build, log, listing)
    else:
        files, inputs_unknown = _with_other(build, log, listing), True
    for output in build.outputs:
        if not output.exists():
            made = [name for name in _files.walk(build.build_dir) if "CMakeFiles/" not in name]
            name = str(output.relative_to(build.build_dir))
            elsewhere = [other for other in made if os.path.basename(other) == output.name]
            raise Error(
                f"{build.name} was built, but did not make {build.project.shown(output)}.",
                f"Did you mean {elsewhere[0]}?" if elsewhere else nearest(name, made),
                "Correct outputs or targets in its recipe.",
            )
    installed = []
    if build.recipe.name in build.plan.needed:
        if not (installed := install(build, log, build.install_dir)):
            log.say("warning: it installs no files, so the recipes that need it will find nothing")
        sources = _install_sources(build)
        inputs_unknown |= any(map(os.path.isdir, sources))
        files |= digests([*(build.install_dir / name for name in installed), *sources])
    files |= digests(build.outputs)
    ours = (f"{build.build_dir}/", f"{build.install_dir}/")
    result = Made(_files.digest(ascii(sorted(item for item in files.items() if item[0].startswith(ours))).encode()))
    if inputs_unknown:
        files = digests(_every_source(build, listing)) | files
        notes = Notes(None, build.listing(build.source))
    else:
        notes = Notes(sorted(set(map(os.path.basename, files))), _namesakes(files, listing))
    return Outcome(result, files, names=installed, notes=notes)


def _command(build: Build, *options: str) -> list[str | Path]:
    targets = ["--target", *build.recipe.targets] if build.recipe.targets else []
    return [build.plan.cmake, "--build", build.build_dir, *options, *targets]


def _with_ninja(build: Build, log: Log, listing: list[str]) -> tuple[dict[str, str], bool]:
    """The digests of what was read and made, and whether more may have been read."""
    budget, ninja, watch = build.plan.budget, Ninja(build), Watch(build)
    known_path = build.folder / "listing.json"
    known = set(_files.load(known_path) or ())
    shadowed = {os.path.basename(name) for name in listing if name not in known}
    while True:
        shared = ninja.shares_jobs
        with budget.claim(most=1 if shared else budget.jobs) as jobs:
            env = for_tools(build, listing)
            if shared:
                env["MAKEFLAGS"] = f"-j{budget.jobs} --jobserver-auth=fifo:{budget.fifo}"
            command = _command(build) if shared else _command(build, "--parallel", str(jobs))
            watch.start()
            ninja.discard_stale(shadowed)
            _files.save(known_path, listing)
            shadowed, finished = set(), False
            try:
                log.run(command, f"cannot build {build.name}", env=env)
                finished = True
            finally:  # what compiled before an error or a Ctrl-C is kept
                read, edited = watch.finish(ninja.inputs())
                products = ninja.record(read, edited, finished=finished)
        if not edited:
            made = [os.path.relpath(path, build.source) for path in products if path.startswith(f"{build.source}/")]
            edits.note_generated(build, [name for name in made if watch.touched(build.source / name)])
            return read | products, ninja.has_unknown_inputs(read)
        log.say(f"{build.project.shown(min(edited))} changed during the build, which starts again")


def _with_other(build: Build, log: Log, listing: list[str]) -> dict[str, str]:
    """Only Ninja can be asked what it read. Here every source file counts, and a change rebuilds all."""
    budget, watch = build.plan.budget, Watch(build)
    config = os.environ.get("CMAKE_BUILD_TYPE") or "Release"
    while True:
        with budget.claim(most=budget.jobs) as jobs:
            command = _command(build, "--config", config, "--clean-first", "--parallel", str(jobs))
            watch.start()
            log.run(command, f"cannot build {build.name}", env=for_tools(build, listing))
        paths = set(_every_source(build, listing))
        paths |= {str(need.install_dir / name) for need in build.needs for name in _files.walk(need.install_dir)}
        for depfile in build.build_dir.rglob("*.o.d"):
            words = re.findall(r"(?:\\ |[^\s\\])+", os.fsdecode(depfile.read_bytes()))
            paths |= {word.replace("\\ ", " ") for word in words if word[0] == "/" and word[-1] != ":"}
        read, edited = watch.finish(paths)
        if not edited:
            return read


def install(build: Build, log: Log, prefix: Path, *options: str) -> list[str]:
    _files.remove(prefix)
    prefix.mkdir()
    command: list[str | Path] = [build.plan.cmake, "--install", build.build_dir, "--prefix", prefix, *options]
    log.run(command, f"cannot install {build.name}", env=for_tools(build))
    return _files.walk(prefix)


def _install_sources(build: Build) -> list[str]:
    """Files and folders that are installed as they are, such as a header that the recipe never compiles."""
    scripts = (os.fsdecode(path.read_bytes()) for path in build.build_dir.rglob("cmake_install.cmake"))
    lists = (found for script in scripts for found in re.findall(r' FILES((?:\s+"[^"]+")+)', script))
    return [path for text in lists for path in re.findall(r'"(/[^"]+)"', text)]
