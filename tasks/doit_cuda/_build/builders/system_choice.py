"""Tells which build system a recipe has, and loads its builder."""

import re
from importlib import import_module
from pathlib import Path

from ..._core.errors import Error
from ..._core.log import Log
from ..._project.parsers import alternatives
from ..._project.pyproject import Pyproject
from ..._project.recipe import Recipe
from ..._trace.inputs import Kind, States, states_of
from ..plan import Build
from ..systems import SYSTEMS, leaves_cmake_to_backend
from .builder import Builder

# A backend that needs one of these packages compiles the project. Many a C++ project has another, for its scripts.
_COMPILES_THE_PROJECT = re.compile(r"(scikit.build|py.build.cmake|cmake|meson.?py|torch(?![\w-]))", re.I)


def _is_mark(path: Path) -> bool:
    if path.name == "pyproject.toml":  # many a project has this file only for its tools' settings
        return bool({"project", "build-system"} & Pyproject(path.parent).document.keys())
    return path.is_file()


def _has_compiling_backend(folder: Path) -> bool:
    table = Pyproject(folder).document.get("build-system")
    if not isinstance(table, dict):
        return False
    requires = table.get("requires")
    names = [table.get("build-backend"), *(requires if isinstance(requires, list) else ())]
    return any(_COMPILES_THE_PROJECT.match(str(name)) for name in names)


def _is_configured_by_hand(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("configure", "config.status", "Makefile"))


def _has_options_for_configure(recipe: Recipe) -> bool:
    names = () if callable(recipe.defines) else recipe.defines or ()
    return any(name.startswith(("with-", "without-", "enable-", "disable-")) for name in names)


def choose_system(build: Build) -> str:
    recipe, folder = build.recipe, build.source_subdir
    if recipe.commands:
        return "command"
    if recipe.system == "make":  # make has rules of its own, and may need no Makefile
        return "make"
    if leaves_cmake_to_backend(recipe, is_needed=build.is_needed) and _has_compiling_backend(folder):
        return "python"
    named = recipe.system or ("cmake" if recipe.preset else None)
    if not named and _is_configured_by_hand(folder) and _has_options_for_configure(recipe):
        named = "autotools"
    for system in [named] if named else SYSTEMS:
        if any(_is_mark(folder / name) for name in SYSTEMS[system]):
            return system
    marks = SYSTEMS[named] if named else [name for names in SYSTEMS.values() for name in names]
    lacking = alternatives(marks).replace("pyproject.toml", "pyproject.toml with a [build-system]")
    advice = "Set subdir to the folder that holds the build file" + ("." if named else ", or give the recipe commands.")
    raise Error(f"recipe {build.name}: {build.project.shown(folder)} has no {lacking}.", advice)


def note_system_passed_over(build: Build, chosen: str, log: Log) -> None:
    """Many a torch extension has a CMakeLists.txt too, for its users in C++."""
    is_by_default = chosen == "cmake" and not (build.recipe.system or build.recipe.wheel or build.recipe.preset)
    if is_by_default and (build.source_subdir / "setup.py").is_file():
        log.say('note: building with CMake; to build with setup.py, give the recipe system = "python"')
    if chosen == "make" and not build.recipe.system and _is_configured_by_hand(build.source_subdir):
        log.say(
            'note: building with the Makefile that you configured; to run configure again, set system = "autotools"'
        )


def take_states_of_choice(build: Build, chosen: str) -> States:
    """Returns the states of the files that could change the choice of the system."""
    recipe, folder = build.recipe, build.source_subdir
    if recipe.system or recipe.commands:
        return {}
    systems = list(SYSTEMS)
    marks = [folder / name for system in systems[: systems.index(chosen) + 1] for name in SYSTEMS[system]]
    states = states_of(build.project, Kind.EXISTENCE, marks)
    if leaves_cmake_to_backend(recipe, is_needed=build.is_needed):
        states |= states_of(build.project, Kind.CONTENT, [folder / "pyproject.toml"])
    return states


def load_builder(build: Build, system: str, users_prefix: Path | None = None) -> Builder:
    module = import_module(f".{system}", __package__)
    (builder,) = (each for each in Builder.__subclasses__() if each.__module__ == module.__name__)
    return builder(build, users_prefix)
