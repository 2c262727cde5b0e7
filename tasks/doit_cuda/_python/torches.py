"""The torch that a recipe is built against. It must be for the toolkit's major version."""

from __future__ import annotations

from collections.abc import Mapping

from packaging.requirements import Requirement

from .._build.plan import Build
from .._core.errors import Error
from .._core.log import Log
from .._toolchain import torch
from .._toolchain.torch import Torch
from . import environments, requirements
from .interpreter import Interpreter
from .running import PYTHON


def _named(build: Build) -> tuple[Requirement, str] | None:
    """The recipe's choice for this toolkit, and its index."""
    given = build.recipe.torch
    choice = given.get(f"cu{build.toolkit.major}") if isinstance(given, Mapping) else given
    if not choice:
        return None
    if isinstance(choice, str):
        choice = {"index" if "://" in choice else "version": choice}
    version = choice.get("version", "")
    text = f"torch=={version}" if version[:1].isdigit() else f"torch{version}"
    return requirements.parse([text], f"recipe {build.recipe.name}: torch")[0], choice.get("index", "")


def _of(build: Build, python: Interpreter) -> Torch | None:
    folder = python.package("torch")
    return torch.examine(build.project.cache, python.path, folder) if folder else None


def _like_the_running_one(build: Build, declared: Requirement) -> Requirement:
    """So that the wheels for several Pythons are for one torch."""
    running = torch.installed(build.project.cache)
    if running and running.cuda_major == build.toolkit.major and running.version in declared.specifier:
        return Requirement(f"torch=={running.version.partition('+')[0]}")
    return declared


def supply(build: Build, python: Interpreter, declared: Requirement, log: Log) -> tuple[Interpreter, Torch]:
    """`python` if its torch will do, or else an environment with nothing but one."""
    major, named = build.toolkit.major, _named(build)
    wanted, index = named or (declared, "")
    found = _of(build, python) if environments.is_met(wanted, python) else None
    if not found or (named and found.cuda_major != major and (index or found.cuda)):
        if not named and python.path != PYTHON:
            wanted = _like_the_running_one(build, declared)
        python = environments.filled(build.project, python, [str(wanted)], log, sees_base=False, index=index)
        found = _of(build, python)
    if not found or found.problem:
        raise Error(f"recipe {build.name} needs torch, which does not import: {found and found.problem}")
    if found.cuda_major not in (None, major):
        raise Error(
            f"recipe {build.name}: torch {found.version} is built for CUDA {found.cuda}, "
            f"but the toolkit is CUDA {build.toolkit.release}.",
            f'Name a torch for CUDA {major} in the recipe, as in torch = {{ cu{major} = "VERSION or INDEX" }}, '
            f"or run again with cuda={found.cuda_major}.",
        )
    return python, found
