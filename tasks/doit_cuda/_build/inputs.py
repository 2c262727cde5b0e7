"""The settings that the configure and build steps depend on. All else that they read is observed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._core import fs
from .._python.running import PYTHON
from . import values
from .environment import VARIABLES, ccache
from .plan import Build


class OfBuild(NamedTuple):
    list_of_targets: Sequence[str]
    list_of_outputs: Sequence[str]
    need_to_install: bool
    need_to_develop: bool = False


class OfWheel(NamedTuple):
    component: str | None
    need_to_merge: bool


class OfConfigure(NamedTuple):
    variables: dict[str, str]
    source_folder: str
    build_system: str | None
    build_type: str
    build_tools: list[object]
    python: list[str]
    choice_of_torch: str
    architectures: list[str]
    defines: dict[str, str]
    commands: str
    compiler_cache: str | None
    #: If this step may restore the whole build.
    list_of_things_to_build: OfBuild | None


def _digests(texts: Mapping[str, str]) -> dict[str, str]:
    """Values may hold passwords, which a receipt must not."""
    return {name: fs.digest(os.fsencode(value)) for name, value in texts.items()}


def of_build(build: Build) -> OfBuild:
    return OfBuild(build.recipe.targets, build.recipe.outputs, build.is_needed, build.develop_dir.exists())


def of_wheel(build: Build) -> OfWheel:
    return OfWheel(build.recipe.wheel, len(build.plan.portable_for) > 1)


def of_configure(build: Build) -> OfConfigure:
    variables = {name: value for name in VARIABLES if (value := os.environ.get(name))}
    return OfConfigure(
        variables=_digests(variables | values.own_environment(build)),
        source_folder=str(build.source / build.recipe.subdir),
        build_system=build.recipe.system,
        build_type=build.type,
        build_tools=[build.plan.cmake, build.plan.ninja],
        python=[build.python or PYTHON, build.recipe.wheel or ""] if build.recipe.name in build.plan.own else [],
        choice_of_torch=fs.digest(ascii(build.recipe.torch).encode()),
        architectures=values.architectures(build),
        defines=_digests(values.defines(build)),
        commands=fs.digest(ascii(values.commands(build)).encode()),
        compiler_cache=ccache(),
        list_of_things_to_build=of_build(build)._replace(need_to_develop=False) if build.is_pinned else None,
    )
