"""The deps step: what a recipe needs and the machine lacks."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from .. import _console, _files, _lazy
from .._cache import signature
from .._log import Log
from .._machine import choice, compiler
from .._observe.seen import EXISTENCE, World
from . import links
from .environment import sentinel
from .plan import Build
from .stamps import Outcome, Supplies


class Inputs(NamedTuple):
    toolkit: list[str]
    compiler: list[list[str]]
    c_compiler: str
    list_of_packages: Sequence[str]


def _size_and_time(path: str) -> str:
    """An upgrade in place changes these. The inode and ctime differ between nodes that have the same image."""
    return signature(path).rsplit(":", 2)[0]


def inputs(build: Build) -> Inputs:
    toolkit, cache = build.toolkit, build.project.cache
    compilers = (compiler.for_nvcc(toolkit, cache), compiler.examine(compiler.locate("CXX", "CUDAHOSTCXX"), cache))
    c_compiler = shutil.which(os.environ.get("CC", "").partition(" ")[0] or "cc") or ""
    return Inputs(
        toolkit=[str(toolkit.nvcc), toolkit.version, _size_and_time(str(toolkit.nvcc))],
        compiler=[[*each, _size_and_time(each.path)] for each in compilers],
        c_compiler=_size_and_time(c_compiler),
        list_of_packages=list(build.recipe.packages),
    )


def run(build: Build, log: Log) -> Outcome:
    toolkit = build.toolkit
    compiler.check(compiler.for_nvcc(toolkit, build.project.cache), toolkit)
    if build.plan.once(f"name {toolkit}"):
        found = list(choice.candidates(build.project, build.requested_cuda))
        lines = [f"   {'using' if each.toolkit == toolkit else 'also found'} {each}" for each in found]
        _console.say("\n".join(sorted(lines, key=lambda line: "using" not in line[:9])))
    _files.remove(build.deps_dir)
    sentinel(build).mkdir(parents=True)
    _lazy.observer.library(build.project)  # now, while the clone is under way
    supplied = [_lazy.packages.supply(name, build, log) for name in build.recipe.packages]
    includes = [folder for each in supplied for folder in each.includes]
    made = links.make(build, log, includes)
    result = Supplies(
        id=_files.digest(ascii([inputs(build), supplied]).encode()),
        prefixes=[prefix for each in supplied for prefix in each.prefixes],
        includes=includes,
        libs=[folder for each in supplied for folder in each.libs],
    )
    present = [sentinel(build), *made, *(path for each in supplied for path in each.evidence)]
    return Outcome(result, World(build.project).states(f"{EXISTENCE}{path}" for path in present))
