"""Which build system a recipe has."""

from __future__ import annotations

from ..._config import Pyproject
from ..._errors import Error
from ..plan import Build
from .builder import Builder
from .cmake import CMake
from .command import Commands
from .make import Make

BUILDERS: dict[str, type[Builder]] = {"cmake": CMake, "make": Make, "command": Commands}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
#: The files that `system` looks for.
SIGNS = ("CMakeLists.txt", "setup.py", *_MAKEFILES)


def system(build: Build) -> str:
    recipe, folder = build.recipe, build.source / build.recipe.subdir
    shown = build.project.shown(folder)
    if recipe.commands:
        return "command"
    if recipe.system == "make":
        return "make"
    if (folder / "CMakeLists.txt").is_file():
        return "cmake"
    has_makefile = any((folder / name).is_file() for name in _MAKEFILES)
    if recipe.system == "cmake":
        raise Error(f"recipe {build.name}: {shown} has no CMakeLists.txt.", "Set subdir to its folder.")
    if (folder / "setup.py").is_file() or {"project", "build-system"} & Pyproject(folder).document.keys():
        raise Error(
            f"recipe {build.name}: {shown} is a Python project, which doit-cuda cannot build yet.",
            'For its Makefile, set system = "make".' if has_makefile else "Give the recipe commands.",
        )
    if has_makefile:
        return "make"
    raise Error(
        f"recipe {build.name}: {shown} has no CMakeLists.txt or Makefile.",
        "Set subdir to the folder of one, or give the recipe commands.",
    )
