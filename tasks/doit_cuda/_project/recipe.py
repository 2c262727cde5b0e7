"""What a recipe declares, and what makes one wrong."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from .._core.errors import nearest
from . import parsers
from .parsers import is_text, such_that
from .pyproject import Pyproject, Section
from .tables import Invalid, Parser, key

Defines = Mapping[str, str | int | float | bool | Sequence[str]]


def leaves(path: str) -> bool:
    """Whether a path leads out of the folder that it is relative to."""
    return os.path.isabs(path) or os.path.normpath(path).split("/")[0] == ".."


def _is_word(value: Any) -> bool:
    return is_text(value) and value != "" and not value.startswith("-")


def _is_list_of(is_valid: Callable[[Any], object], value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(is_valid, value))


def _list_of(is_valid: Callable[[str], object], expected: str) -> Parser:
    return such_that(partial(_is_list_of, lambda item: _is_word(item) and is_valid(item)), f"a list of {expected}")


def _is_command(value: Any) -> bool:
    return _is_list_of(is_text, value) and bool(value and value[0])


def _is_one_torch(value: object) -> bool:
    if isinstance(value, Mapping):
        return set(value) <= {"version", "index"} and all(map(is_text, value.values()))
    return is_text(value)


def _is_a_choice_of_torch(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(re.fullmatch(r"cu\d\d", name) and _is_one_torch(choice) for name, choice in value.items())
    return is_text(value)


def _defines(value: object) -> object:
    if callable(value):
        return value
    if not isinstance(value, Mapping):
        raise ValueError('a table, such as defines = { NAME = "value" }')
    for name, item in value.items():
        if not re.fullmatch(r"\w[\w.+:/-]*", name) or not isinstance(item, str | int | float | list | tuple):
            raise ValueError(f"CMake or make variables, set to text, a number, a boolean or a list; {name!r} is not")
    return value


_word = such_that(_is_word, "text in quotes that does not start with '-'")
_words = _list_of(_is_word, """texts that do not start with '-', such as ["a", "b"]""")
_commit = such_that(lambda value: is_text(value) and re.fullmatch("[0-9a-f]{40}", value), "40 hexadecimal digits")
_sha256 = such_that(
    lambda value: is_text(value) and re.fullmatch("[0-9a-fA-F]{64}", value), "the 64 digits that `sha256sum` prints"
)
_subdir = such_that(lambda value: _is_word(value) and not leaves(value), "a folder inside the source")
_outputs = _list_of(lambda name: not leaves(name), 'files inside the build folder, such as ["bin/tool"]')
_packages = _list_of(
    re.compile(r"(apt:|conda:)?\w[\w.+=<>*, -]*").fullmatch, "names, with apt: or conda: before each if you wish"
)
_imports = _list_of(lambda name: all(map(str.isidentifier, name.split("."))), "the names of modules")
_commands = such_that(
    partial(_is_list_of, _is_command), 'a list of argument lists, such as [["{nvcc}", "-o", "one", "one.cu"]]'
)
_torch = such_that(
    _is_a_choice_of_torch, 'a version, or one for each CUDA, as in { cu12 = "2.9.1", cu13 = "INDEX URL" }'
)


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to get and build one project. Paths are relative to the folder of dodo.py."""

    name: str
    git: str | None = key(None, _word, "A git URL, local clone or bundle. Submodules come too.")
    path: str | None = key(None, _word, "A folder, instead of `git`. doit-cuda itself never writes there.")
    rev: str | None = key(
        None, _word, "A tag, branch or commit; by default, the default branch. A branch moves only with `update=true`."
    )
    commit: str | None = key(None, _commit, "The full commit that `rev` must be, so that a moved tag is refused.")
    subdir: str = key(
        ".", _subdir, "Where the build system's first file is, such as `CMakeLists.txt`, or where the commands run."
    )
    patches: Sequence[str] = key((), _words, "Unified diffs, applied in order.")
    #: A function is given the Toolkit.
    defines: Defines | Callable[[Any], Defines] | None = key(
        None,
        _defines,
        "CMake's or make's variables, Meson's or `configure`'s options, or a Python backend's config settings: "
        "text, numbers, booleans or lists.",
    )
    targets: Sequence[str] = key((), _words, "CMake's, Ninja's or make's targets; by default, all.")
    outputs: Sequence[str] = key((), _outputs, "Files that the build must make, relative to the build folder.")
    packages: Sequence[str] = key(
        (), _packages, "Build dependencies from apt or conda-forge, which are unpacked without root."
    )
    needs: Sequence[str] = key((), _words, "Other recipes, installed first and visible to `find_package`.")
    wheel: str | None = key(None, _word, "The CMake install component that holds a Python package, for `doit wheel`.")
    url: str | None = key(None, _word, "A tar or zip archive, instead of `git`: a URL or a file.")
    sha256: str | None = key(None, _sha256, "The checksum that the archive must have; `url` needs this.")
    system: str | None = key(
        None, _word, "`cmake`, `python`, `make`, `meson`, `autotools` or `command`; by default, the first that fits."
    )
    commands: Sequence[Sequence[str]] = key((), _commands, "Argument lists, run in order, instead of CMake or make.")
    env: Mapping[str, str | int | float] | None = key(
        None,
        parsers.variables,
        'Variables for the build\'s programs. Each may extend itself: `PATH = "/opt/bin:$PATH"`.',
    )
    torch: str | Mapping[str, str | Mapping[str, str]] | None = key(
        None, _torch, "The torch to build against: a version or an index, or a table of them by `cu12` and `cu13`."
    )
    imports: Sequence[str] = key(
        (), _imports, "The modules that `doit wheel` imports as a test; by default, all packages and extensions."
    )
    preset: str | None = key(None, _word, "A configure preset from the project's `CMakePresets.json`.")


def _check_source(recipe: Recipe) -> None:
    if [recipe.git, recipe.path, recipe.url].count(None) != 2:
        raise Invalid((), "give exactly one of git, path and url")
    if not recipe.git and (recipe.rev or recipe.commit):
        raise Invalid(("rev" if recipe.rev else "commit",), "rev and commit go with git, not with path or url")
    if recipe.url and not recipe.sha256:
        raise Invalid(("url",), "url needs sha256, the 64 digits that `sha256sum` prints")
    if recipe.sha256 and not recipe.url:
        raise Invalid(("sha256",), "sha256 goes with url")


def _check_system(recipe: Recipe, systems: Collection[str]) -> None:
    if recipe.system and recipe.system not in systems:
        raise Invalid(("system",), f"system must be {parsers.alternatives(systems)}")
    if recipe.preset and (recipe.commands or recipe.system not in (None, "cmake")):
        raise Invalid(("preset",), 'a preset goes with system = "cmake"')
    if recipe.system == "python" and recipe.targets:
        raise Invalid(("targets",), "a Python project takes no targets; give its backend's settings in defines")
    if recipe.system and (recipe.system == "command") != bool(recipe.commands):
        raise Invalid(("system",), 'system = "command" needs commands, and no other system takes commands')
    if recipe.commands and (recipe.defines or recipe.targets):
        raise Invalid(("commands",), "commands take no defines or targets; write them in the commands, or in env")


def read_recipes(
    pyproject: Pyproject, coded: Iterable[Recipe], *, built_in: Collection[str], systems: Collection[str]
) -> dict[str, Recipe]:
    """The project's own. `needs` may also name a recipe that is `built_in`, and `system` one of `systems`."""
    section = Section(pyproject, "recipe")
    recipes = section.read(Recipe, coded)
    known = [*built_in, *recipes]
    for name, recipe in recipes.items():
        with section.checking(name):
            _check_source(recipe)
            _check_system(recipe, systems)
            for need in recipe.needs:
                if need not in known:
                    raise Invalid(("needs",), f"needs names {need!r}, which is not a recipe", nearest(need, known))
    try:
        TopologicalSorter({name: recipe.needs for name, recipe in recipes.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        with section.checking(cycle[-2]):
            raise Invalid(
                ("needs",), f"the recipes form a cycle: {' -> '.join(cycle)}", "Remove one of these needs."
            ) from None
    return recipes
