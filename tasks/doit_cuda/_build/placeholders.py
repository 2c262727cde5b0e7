"""Fills in {cuda} and its like in a recipe's defines, variables and commands."""

import os
import re
from collections.abc import Callable

from .._core.log import Log
from .plan import Build

#: This is filled in last, as the number of jobs is no input.
JOBS = "{jobs}"
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_GENCODE = "{gencode}"


def gencode_options(build: Build) -> list[str]:
    return [option for architecture in build.architectures for option in architecture.gencode_options]


_VALUES: dict[str, Callable[[Build], object]] = {
    "cuda": lambda build: build.toolkit.root,
    "nvcc": lambda build: build.toolkit.nvcc,
    "arch": lambda build: build.architectures[0].name,  # the oldest, whose PTX runs on all the others
    "gencode": lambda build: " ".join(gencode_options(build)),
    "prefix": lambda build: build.install_dir,
    "source": lambda build: build.source,
    "build_type": lambda build: build.type,
}


def _fill(build: Build, value: object) -> str:
    """Braces that hold any other word are left as they are, for awk or a shell."""

    def replace(match: re.Match[str]) -> str:
        return str(_VALUES[match[1]](build)) if match[1] in _VALUES else match[0]

    return _PLACEHOLDER.sub(replace, str(value))


def count_jobs(build: Build) -> int:
    """Returns the most jobs that a recipe may run at once. Its `env` may ask for fewer than the budget has."""
    env = build.recipe.env or {}
    limits = (str(env.get(name)) for name in ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"))
    return min([build.plan.budget.jobs, *(max(int(limit), 1) for limit in limits if limit.isdecimal())])


def fill_jobs(build: Build, text: str) -> str:
    return text.replace(JOBS, str(count_jobs(build))) if JOBS in text else text


def fill_defines(build: Build, *, true: str = "ON", false: str = "OFF", separator: str = ";") -> dict[str, str]:
    """The defaults are CMake's way to spell booleans and lists."""

    def spell(value: object) -> str:
        if isinstance(value, bool):
            return true if value else false
        if isinstance(value, list | tuple):
            return separator.join(map(spell, value))
        return _fill(build, value)

    given = build.recipe.defines
    defines = given(build.toolkit) if callable(given) else given or {}
    return {name: fill_jobs(build, spell(value)) for name, value in defines.items()}


def fill_env(build: Build) -> dict[str, str]:
    return {name: _extend_variable(name, _fill(build, value)) for name, value in (build.recipe.env or {}).items()}


def _extend_variable(name: str, value: str) -> str:
    """In a variable's value, its own name stands for what it held, as in PATH = "tools:$PATH"."""
    own_name = rf"\$(?:{re.escape(name)}\b|\{{{re.escape(name)}\}})"
    if os.environ.get(name):
        return re.sub(own_name, lambda _: os.environ[name], value)
    return re.sub(f"{own_name}:|:?{own_name}", "", value)  # in a search path, an empty entry is the current folder


def fill_commands(build: Build) -> list[list[str]]:
    """A word that is only {gencode} becomes several words."""

    def expand(word: str) -> list[str]:
        return gencode_options(build) if word == _GENCODE else [_fill(build, word)]

    return [[part for word in command for part in expand(word)] for command in build.recipe.commands]


def note_single_architecture(build: Build, log: Log) -> None:
    recipe = build.recipe
    if len(build.project.settings.arch) > 1 and "{arch}" in repr([recipe.commands, recipe.defines, recipe.env]):
        log.say(f"note: {{arch}} is one architecture, here {_fill(build, '{arch}')}; {_GENCODE} gives nvcc them all")
