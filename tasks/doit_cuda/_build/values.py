"""A recipe's defines, variables and commands, with {cuda} and its like filled in."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from .._core.log import Log
from .._toolchain import choice
from .plan import Build

#: Filled in last, as the number of jobs is no input.
JOBS = "{jobs}"
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_GENCODE = "{gencode}"


def architectures(build: Build) -> list[str]:
    """As CMake spells them."""
    return choice.architectures(build.project, build.toolkit, portable=build.portable_for is not None)


def numbered(build: Build) -> list[str]:
    found: list[str] = []
    for word in architectures(build):
        every = [number for number in build.toolkit.architectures if word == "all" or number % 10 == 0]
        found += map(str, every) if word.startswith("all") else [word]
    return sorted(found, key=lambda word: int(re.split(r"\D", word)[0]))


def gencode(build: Build) -> list[str]:
    flags = []
    for number, _, kind in (word.partition("-") for word in numbered(build)):
        codes = {"real": ["sm"], "virtual": ["compute"], "": ["sm", "compute"]}[kind]
        flags += [f"-gencode=arch=compute_{number},code={code}_{number}" for code in codes]
    return flags


_VALUES: dict[str, Callable[[Build], object]] = {
    "cuda": lambda build: build.toolkit.root,
    "nvcc": lambda build: build.toolkit.nvcc,
    # The oldest, whose PTX runs on all the others.
    "arch": lambda build: numbered(build)[0].partition("-")[0],
    "gencode": lambda build: " ".join(gencode(build)),
    "prefix": lambda build: build.install_dir,
    "source": lambda build: build.source,
    "build_type": lambda build: build.type,
}


def _filled(build: Build, value: object) -> str:
    """Braces that hold any other word are left as they are, for awk or a shell."""
    return _PLACEHOLDER.sub(
        lambda found: str(_VALUES[found[1]](build)) if found[1] in _VALUES else found[0], str(value)
    )


def with_jobs(build: Build, text: str) -> str:
    return text.replace(JOBS, str(build.plan.budget.jobs)) if JOBS in text else text


def defines(build: Build, *, true: str = "ON", false: str = "OFF", separator: str = ";") -> dict[str, str]:
    given = build.recipe.defines
    chosen = given(build.toolkit) if callable(given) else given or {}

    def text(value: object) -> str:
        if isinstance(value, bool):
            return true if value else false
        return separator.join(map(text, value)) if isinstance(value, list | tuple) else _filled(build, value)

    return {name: with_jobs(build, text(value)) for name, value in chosen.items()}


def own_environment(build: Build) -> dict[str, str]:
    return {name: _extended(name, _filled(build, value)) for name, value in (build.recipe.env or {}).items()}


def _extended(name: str, value: str) -> str:
    """In a variable's value, its own name stands for what it held, as in PATH = "tools:$PATH"."""
    own = rf"\$(?:{re.escape(name)}\b|\{{{re.escape(name)}\}})"
    if held := os.environ.get(name):
        return re.sub(own, lambda _: held, value)
    return re.sub(f"{own}:|:?{own}", "", value)  # in a search path, an empty entry would be the current folder


def commands(build: Build) -> list[list[str]]:
    return [
        [part for word in command for part in (gencode(build) if word == _GENCODE else [_filled(build, word)])]
        for command in build.recipe.commands
    ]


def note_one_architecture(build: Build, log: Log) -> None:
    recipe = build.recipe
    if len(build.project.settings.arch) > 1 and "{arch}" in repr([recipe.commands, recipe.defines, recipe.env]):
        log.say(f"note: {{arch}} is one architecture, here {_filled(build, '{arch}')}; {_GENCODE} gives nvcc them all")
