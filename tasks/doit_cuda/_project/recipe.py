"""What a recipe declares, and what makes one wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from .._core.errors import UsageError, nearest
from .pyproject import NAME, NAME_RULE, Locator, key

if TYPE_CHECKING:
    from .._toolchain.toolkit import Toolkit

Defines = Mapping[str, str | int | float | bool | Sequence[str]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to get and build one project. Paths are relative to the folder of dodo.py."""

    name: str
    git: str | None = key(None, "A git URL, local clone or bundle. Submodules come too.")
    path: str | None = key(None, "A folder, instead of `git`. It is never modified.")
    rev: str | None = key(None, "A tag, branch or commit; by default, the default branch. A branch is resolved once.")
    commit: str | None = key(None, "The full commit that `rev` must be, so that a moved tag is refused.")
    subdir: str = key(".", "Where `CMakeLists.txt`, `pyproject.toml` or the Makefile is, or where the commands run.")
    patches: Sequence[str] = key((), "Unified diffs, applied in order.")
    defines: Defines | Callable[[Toolkit], Defines] | None = key(
        None, "CMake's or make's variables, or a Python backend's config settings: text, numbers, booleans or lists."
    )
    targets: Sequence[str] = key((), "CMake's or make's targets; by default, all.")
    outputs: Sequence[str] = key((), "Files that the build must make, relative to the build folder.")
    packages: Sequence[str] = key((), "Build dependencies, supplied without root.")
    needs: Sequence[str] = key((), "Other recipes, installed first and visible to `find_package`.")
    wheel: str | None = key(None, "The CMake install component that holds a Python package, for `doit wheel`.")
    url: str | None = key(None, "A tar or zip archive, instead of `git`: a URL or a file.")
    sha256: str | None = key(None, "The checksum that the archive must have.")
    system: str | None = key(None, "`cmake`, `make`, `python` or `command`; by default, the first that fits.")
    commands: Sequence[Sequence[str]] = key((), "Argument lists, run in order, instead of CMake or make.")
    env: Mapping[str, str | int | float] | None = key(
        None, 'Variables for the build\'s programs. Each may extend itself: `PATH = "/opt/bin:$PATH"`.'
    )
    torch: str | Mapping[str, str | Mapping[str, str]] | None = key(
        None, "The torch to build against: a version or an index, or a table of them by `cu12` and `cu13`."
    )
    imports: Sequence[str] = key((), "The modules that prove a wheel; by default, its packages and compiled modules.")


_LISTS = ("patches", "targets", "outputs", "packages", "needs", "imports")


def leaves(path: str) -> bool:
    return os.path.isabs(path) or os.path.normpath(path).split("/")[0] == ".."


_Problem = tuple[str, str]


def _wrong_types(recipe: Recipe) -> Iterator[_Problem]:
    for field in ("git", "path", "url", "sha256", "rev", "commit", "subdir", "wheel", "system"):
        value = getattr(recipe, field)
        if value is not None and not (isinstance(value, str) and value and value[0] != "-" and "\0" not in value):
            yield field, f"{field} must be text in quotes that does not start with '-'"
    for field in _LISTS:
        value = getattr(recipe, field)
        if not _is_words(value) or not all(value):
            yield field, f'{field} must be a list of texts, such as {field} = ["a", "b"]'
        elif option := next((item for item in value if item[0] == "-"), None):
            yield field, f"{option!r} starts with '-'"
    commands = recipe.commands
    if not isinstance(commands, list | tuple) or not all(_is_words(each) and each and each[0] for each in commands):
        yield "commands", 'commands must be a list of argument lists, such as [["{nvcc}", "-o", "one", "one.cu"]]'
    if not isinstance(recipe.env or {}, Mapping):
        yield "env", 'env must be a table, such as env = { NAME = "value" }'
    if not callable(recipe.defines) and not isinstance(recipe.defines, Mapping | None):
        yield "defines", 'defines must be a table, such as defines = { NAME = "value" }'


def _is_words(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) and "\0" not in item for item in value)


def _is_a_choice_of_torch(value: object) -> bool:
    def is_one(choice: object) -> bool:
        if isinstance(choice, Mapping):
            return set(choice) <= {"version", "index"} and _is_words(list(choice.values()))
        return isinstance(choice, str)

    if isinstance(value, Mapping):
        return all(re.fullmatch(r"cu\d\d", name) and is_one(choice) for name, choice in value.items())
    return value is None or isinstance(value, str)


def _wrong_source(recipe: Recipe) -> Iterator[_Problem]:
    if [recipe.git, recipe.path, recipe.url].count(None) != 2:
        yield "", "give either git or path, or else url"
    if not recipe.git and (recipe.rev or recipe.commit):
        yield "rev" if recipe.rev else "commit", "rev and commit go with git, not with path or url"
    if recipe.commit and not re.fullmatch(r"[0-9a-f]{40}", recipe.commit):
        yield "commit", "commit must be 40 hexadecimal digits"
    if recipe.url and not re.fullmatch(r"[0-9a-fA-F]{64}", recipe.sha256 or ""):
        yield "sha256" if recipe.sha256 else "url", "url needs sha256, the 64 digits that `sha256sum` prints"
    if recipe.sha256 and not recipe.url:
        yield "sha256", "sha256 goes with url"
    if leaves(recipe.subdir):
        yield "subdir", "subdir must stay inside the source"


def _wrong_build(recipe: Recipe) -> Iterator[_Problem]:
    if recipe.system == "python" and recipe.targets:
        yield "targets", "a Python project takes no targets; give its backend's settings in defines"
    if not _is_a_choice_of_torch(recipe.torch):
        yield "torch", 'torch must be a version, or one for each CUDA, as in { cu12 = "2.9.1", cu13 = "INDEX URL" }'
    if not all(part.isidentifier() for name in recipe.imports for part in name.split(".")):
        yield "imports", "imports must be the names of modules"
    if recipe.system not in (None, "cmake", "make", "python", "command"):
        yield "system", "system must be cmake, make, python or command"
    if recipe.system and (recipe.system == "command") != bool(recipe.commands):
        yield "system", 'commands go with system = "command", and it needs them'
    if recipe.commands and (recipe.defines or recipe.targets):
        yield "commands", "commands take no defines or targets; write them in the commands, or in env"
    if any(map(leaves, recipe.outputs)):
        yield "outputs", "outputs must stay inside the build folder"
    if not all(re.fullmatch(r"(apt:|conda:)?\w[\w.+=<>*, -]*", name) for name in recipe.packages):
        yield "packages", "a package is a name, with apt: or conda: before it if you wish"
    for name, text in (recipe.env or {}).items():
        if not name.isidentifier() or type(text) not in (str, int, float) or "\0" in str(text):
            yield "env", f"{name!r} must be a variable's name, set to text or a number"
    for name, value in ({} if callable(recipe.defines) else recipe.defines or {}).items():
        if not re.fullmatch(r"\w[\w.+:/-]*", name) or not isinstance(value, str | int | float | list | tuple):
            yield "defines", f"{name!r} must be a CMake or make variable set to text, a number, a boolean or a list"


def _problem(recipe: Recipe) -> _Problem | None:
    """A wrong key, and what is wrong with it."""
    if not NAME.fullmatch(recipe.name):
        return "", f"a name is a folder in .work/, so {NAME_RULE}"
    return next(chain(_wrong_types(recipe), _wrong_source(recipe), _wrong_build(recipe)), None)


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
