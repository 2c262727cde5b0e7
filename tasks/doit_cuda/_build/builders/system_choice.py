"""Tells which build system a recipe has, and loads its builder."""

from importlib import import_module
from pathlib import Path

from ..._core.errors import Error
from ..._project.parsers import alternatives
from ..._project.pyproject import Pyproject
from ..plan import Build
from ..systems import SYSTEMS
from .builder import Builder


def _is_mark(path: Path) -> bool:
    if path.name == "pyproject.toml":  # many a project has this file only for its tools' settings
        return bool({"project", "build-system"} & Pyproject(path.parent).document.keys())
    return path.is_file()


def choose_system(build: Build) -> str:
    recipe, folder = build.recipe, build.source_subdir
    if recipe.commands:
        return "command"
    if recipe.system == "make":  # make has rules of its own, and may need no Makefile
        return "make"
    for system in [recipe.system] if recipe.system else SYSTEMS:
        if any(_is_mark(folder / name) for name in SYSTEMS[system]):
            return system
    marks = SYSTEMS[recipe.system] if recipe.system else [name for names in SYSTEMS.values() for name in names]
    lacking = alternatives(marks).replace("pyproject.toml", "pyproject.toml with a [build-system]")
    advice = "Set subdir to the folder of one" + ("." if recipe.system else ", or give the recipe commands.")
    raise Error(f"recipe {build.name}: {build.project.shown(folder)} has no {lacking}.", advice)


def list_marks_that_count(build: Build, chosen: str) -> list[Path]:
    """Returns the files whose coming or going could change the choice of the system."""
    if build.recipe.system or build.recipe.commands:
        return []
    systems = list(SYSTEMS)
    return [build.source_subdir / name for system in systems[: systems.index(chosen) + 1] for name in SYSTEMS[system]]


def load_builder(build: Build, system: str) -> Builder:
    module = import_module(f".{system}", __package__)
    (builder,) = (each for each in Builder.__subclasses__() if each.__module__ == module.__name__)
    return builder(build)
