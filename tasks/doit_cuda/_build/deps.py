"""The deps step: what a recipe needs and the machine lacks, put in .work/NAME/deps."""

from __future__ import annotations

import os
import shutil
from typing import Any

from .. import _console, _files
from .._cache import signature
from .._log import Log
from .._machine import choice, compiler
from .plan import Build, Stamp


def toolchain(build: Build) -> dict[str, Any]:
    """The toolkit and compilers. An upgrade in place changes their files' signatures."""
    toolkit, cache = build.toolkit, build.project.cache
    compilers = (compiler.for_nvcc(toolkit, cache), compiler.examine(compiler.locate("CXX", "CUDAHOSTCXX"), cache))
    # Without the inode and ctime, which differ between nodes that have the same image.
    stamps = {
        path: signature(path).rsplit(":", 2)[0] for path in (str(toolkit.nvcc), *(each.path for each in compilers))
    }
    return {
        "the toolkit": [str(toolkit.nvcc), toolkit.version, stamps[str(toolkit.nvcc)]],
        "the compiler": [[*each, stamps[each.path]] for each in compilers],
        "the C compiler": signature(shutil.which(os.environ.get("CC", "").partition(" ")[0] or "cc") or "").rsplit(
            ":", 2
        )[0],
    }


def inputs(build: Build, stamp: Stamp | None) -> dict[str, Any]:
    return {**toolchain(build), "the list of packages": list(build.recipe.packages)}


def run(build: Build, log: Log) -> Stamp:
    from . import links, packages

    toolkit = build.toolkit
    compiler.check(compiler.for_nvcc(toolkit, build.project.cache), toolkit)
    if build.plan.once(f"name {toolkit}"):
        found = list(choice.candidates(build.project, build.wish))
        lines = [f"   {'using' if each.toolkit == toolkit else 'also found'} {each}" for each in found]
        _console.say("\n".join(sorted(lines, key=lambda line: "using" not in line[:9])))
    _files.remove(build.deps_dir)
    build.deps_dir.mkdir()
    supplied = [packages.supply(name, build, log) for name in build.recipe.packages]
    made = links.make(build, log, [folder for each in supplied for folder in each.includes])
    result = {
        "id": _files.digest(repr(supplied).encode()),
        "prefixes": [prefix for each in supplied for prefix in each.prefixes],
        "includes": [folder for each in supplied for folder in each.includes],
        "libs": [folder for each in supplied for folder in each.libs],
    }
    return Stamp({}, {}, [*made, *(path for each in supplied for path in each.evidence)], result)
