"""Which build system a recipe has."""

from __future__ import annotations

from ... import _lazy
from ..._core.errors import Error
from ..._project.pyproject import Pyproject
from ..plan import Build
from .builder import Builder
from .cmake import CMake
from .command import Commands
from .make import Make

_BUILDERS: dict[str, type[Builder]] = {"cmake": CMake, "make": Make, "command": Commands}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
#: The files that `system` looks for.
SIGNS = ("CMakeLists.txt", "setup.py", "pyproject.toml", *_MAKEFILES)


def builder_for(build: Build, name: str) -> Builder:
    return _lazy.python.Python(build) if name == "python" else _BUILDERS[name](build)


def system(build: Build) -> str:
    recipe, folder = build.recipe, build.source / build.recipe.subdir
    shown = build.project.shown(folder)
    if recipe.commands:
        return "command"
    if recipe.system == "make":
        return "make"
    if recipe.system != "python" and (folder / "CMakeLists.txt").is_file():
        return "cmake"
    if recipe.system == "cmake":
        raise Error(f"recipe {build.name}: {shown} has no CMakeLists.txt.", "Set subdir to its folder.")
    if (folder / "setup.py").is_file() or {"project", "build-system"} & Pyproject(folder).document.keys():
        return "python"
    if recipe.system == "python":
        raise Error(
            f"recipe {build.name}: {shown} has no setup.py, and no pyproject.toml with a [build-system].",
            "Set subdir to the folder of one.",
        )
    if any((folder / name).is_file() for name in _MAKEFILES):
        return "make"
    raise Error(
        f"recipe {build.name}: {shown} has no CMakeLists.txt, pyproject.toml, setup.py or Makefile.",
        "Set subdir to the folder of one, or give the recipe commands.",
    )
