"""What a recipe declares, and what makes one wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._config import NAME, NAME_RULE, Locator, key
from .._errors import UsageError, nearest

if TYPE_CHECKING:
    from .._machine.toolkit import Toolkit

Defines = Mapping[str, str | int | float | bool | Sequence[str]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to get and build one CMake project. Paths are relative to the folder of dodo.py."""

    name: str
    git: str | None = key(None, "A git URL, local clone or bundle. Submodules come too.")
    path: str | None = key(None, "A folder, instead of `git`. It is never modified.")
    rev: str | None = key(None, "A tag, branch or commit; by default, the default branch. A branch is resolved once.")
    commit: str | None = key(None, "The full commit that `rev` must be, so that a moved tag is refused.")
    subdir: str = key(".", "Where `CMakeLists.txt` is.")
    patches: Sequence[str] = key((), "Unified diffs, applied in order.")
    defines: Defines | Callable[[Toolkit], Defines] | None = key(
        None, "CMake variables: text, numbers, booleans or lists."
    )
    targets: Sequence[str] = key((), "CMake targets; by default, all.")
    outputs: Sequence[str] = key((), "Files that the build must make, relative to the build folder.")
    packages: Sequence[str] = key((), "Build dependencies, supplied without root.")
    needs: Sequence[str] = key((), "Other recipes, installed first and visible to `find_package`.")
    wheel: str | None = key(None, "The CMake install component that holds a Python package, for `doit wheel`.")


_LISTS = ("patches", "targets", "outputs", "packages", "needs")


def leaves(path: str) -> bool:
    return os.path.isabs(path) or os.path.normpath(path).split("/")[0] == ".."


def _problem(recipe: Recipe) -> tuple[str, str] | None:
    """A wrong key, and what is wrong with it."""
    if not NAME.fullmatch(recipe.name):
        return "", f"a name is a folder in .work/, so {NAME_RULE}"
    for field in ("git", "path", "rev", "commit", "subdir", "wheel"):
        value = getattr(recipe, field)
        if value is not None and not (isinstance(value, str) and value and value[0] != "-" and "\0" not in value):
            return field, f"{field} must be text in quotes that does not start with '-'"
    for field in _LISTS:
        value = getattr(recipe, field)
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) and item for item in value):
            return field, f'{field} must be a list of texts, such as {field} = ["a", "b"]'
        if option := next((item for item in value if item[0] == "-"), None):
            return field, f"{option!r} starts with '-'"
    if bool(recipe.git) == bool(recipe.path):
        return "", "give either git or path"
    if recipe.path and (recipe.rev or recipe.commit):
        return "rev" if recipe.rev else "commit", "rev and commit go with git, not with path"
    if recipe.commit and not re.fullmatch(r"[0-9a-f]{40}", recipe.commit):
        return "commit", "commit must be 40 hexadecimal digits"
    if leaves(recipe.subdir):
        return "subdir", "subdir must stay inside the source"
    if any(map(leaves, recipe.outputs)):
        return "outputs", "outputs must stay inside the build folder"
    if not all(re.fullmatch(r"(apt:|conda:)?\w[\w.+=<>*, -]*", name) for name in recipe.packages):
        return "packages", "a package is a name, with apt: or conda: before it if you requested"
    if recipe.defines is not None and not callable(recipe.defines):
        if not isinstance(recipe.defines, Mapping):
            return "defines", 'defines must be a table, such as defines = { NAME = "value" }'
        for name, value in recipe.defines.items():
            if not re.fullmatch(r"\w[\w.+:/-]*", name) or not isinstance(value, str | int | float | list | tuple):
                return "defines", f"{name!r} must be a CMake variable set to text, a number, a boolean or a list"
    return None


def check(recipes: Mapping[str, Recipe], place: Locator) -> None:
    for name, recipe in recipes.items():
        if problem := _problem(recipe):
            field, text = problem
            raise UsageError(f"{place(name, field) if field else place(name)}: recipe {name!r}: {text}.")
    sound: set[str] = set()

    def follow(name: str, trail: tuple[str, ...]) -> None:
        for need in recipes[name].needs:
            if need not in recipes:
                raise UsageError(
                    f"{place(name, 'needs')}: recipe {name} needs {need!r}, which is not a recipe.",
                    nearest(need, recipes),
                )
            if need in trail:
                cycle = " -> ".join((*trail[trail.index(need) :], need))
                raise UsageError(
                    f"{place(name, 'needs')}: the recipes form a cycle: {cycle}.", "Remove one of these needs."
                )
            if need not in sound:
                follow(need, (*trail, need))
        sound.add(name)

    for name in recipes:
        follow(name, (name,))
