"""The deps step: what a recipe needs and the machine lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import _lazy
from .._core import console, fs
from .._core.cache import signature
from .._core.log import Log
from .._project.architectures import VARIABLES
from .._toolchain import choice
from .._toolchain.toolkit import Toolkit
from .._trace.seen import EXISTENCE, World
from . import links, values
from .environment import compilers, sentinel
from .plan import Build
from .stamps import Outcome, Supplies


class Inputs(NamedTuple):
    toolkit: list[str]
    compiler: list[list[object]]
    c_compiler: str
    list_of_packages: Sequence[str]
    lock: str


def _size_and_time(path: str) -> str:
    """An upgrade in place changes these. The inode and ctime differ between nodes that have the same image."""
    return signature(path).rsplit(":", 2)[0]


def inputs(build: Build) -> Inputs:
    toolkit, toolchain, lock = build.toolkit, build.toolchain, build.project.lock
    locked = [lock.peek("packages", lock_key(name, toolkit)) for name in build.recipe.packages if lock.in_force]
    return Inputs(
        toolkit=[str(toolkit.nvcc), toolkit.version, _size_and_time(str(toolkit.nvcc))],
        compiler=[[*each, _size_and_time(each.path)] for each in (toolchain.host, toolchain.cxx)],
        c_compiler=_size_and_time(toolchain.cc),
        list_of_packages=list(build.recipe.packages),
        lock=fs.digest(ascii(locked).encode()),
    )


def lock_key(package: str, toolkit: Toolkit) -> str:
    return f"{package} for CUDA {toolkit.release}"


def recheck(build: Build) -> str:
    return "update=true" if build.project.settings.update and build.project.lock.in_force else ""


def prepare(build: Build) -> None:
    """The observer is compiled while the compiler is on trial."""
    compiling = _lazy.observer.compile_early(build.project)
    try:
        build.download_tools()
    finally:
        compiling.join()


def run(build: Build, log: Log) -> Outcome:
    toolkit, toolchain = build.toolkit, build.toolchain
    if build.project.lock.in_force and build.plan.once(f"name {toolkit}"):
        console.say(f"   using {toolkit} (by the lock)")
    elif build.plan.once(f"name {toolkit}"):
        found = list(choice.candidates(build.project, build.requested_cuda))
        lines = [f"   {'using' if each.toolkit == toolkit else 'also found'} {each}" for each in found]
        console.say("\n".join(sorted(lines, key=lambda line: "using" not in line[:9])))
    if toolchain.programs and build.plan.once(f"name {toolchain.cxx}"):
        console.say(f"   using {toolchain.cxx}")
    if (place := build.project.places.get("arch")) in VARIABLES and build.plan.once("name the architectures"):
        console.say(f"   building for {', '.join(values.architectures(build))} (by {place})")
    fs.remove(build.deps_dir)
    sentinel(build).mkdir(parents=True)
    compilers(build).mkdir()
    for name, path in toolchain.programs:
        (compilers(build) / name).symlink_to(path)
    _lazy.observer.library(build.project)  # now, while the clone is under way
    if build.recipe.packages and (error := build.plan.errors.get(build.name)):
        raise error  # the clone has failed meanwhile, so its packages are not worth downloading
    supplied = [_lazy.packages.supply(name, build, log) for name in build.recipe.packages]
    includes = [folder for each in supplied for folder in each.includes]
    made = links.make(build, log, includes)
    result = Supplies(
        id=fs.digest(ascii([inputs(build)._replace(lock=""), supplied]).encode()),
        prefixes=[prefix for each in supplied for prefix in each.prefixes],
        includes=includes,
        libs=[folder for each in supplied for folder in each.libs],
    )
    present = [
        sentinel(build),
        *compilers(build).iterdir(),
        *made,
        *(path for each in supplied for path in each.evidence),
    ]
    return Outcome(result, World(build.project).states(f"{EXISTENCE}{path}" for path in present))
