"""The build systems. To list a system here is to add it: its builder is the file of that name in builders/.

The list is apart from the builders, so that a run with nothing to do can check a recipe without loading them.
"""

from .._project.recipe import Recipe

#: Each system with the files that mark such a project. A recipe that names no system gets the first that fits.
SYSTEMS: dict[str, tuple[str, ...]] = {
    "cmake": ("CMakeLists.txt",),
    "python": ("pyproject.toml", "setup.py"),
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "meson": ("meson.build",),
    "autotools": ("configure", "configure.ac"),
    "command": (),
}
#: These read the source where it is. The others build in a copy.
OUT_OF_SOURCE = ("cmake", "meson")


def leaves_cmake_to_backend(recipe: Recipe, *, is_needed: bool) -> bool:
    """Whether a Python backend may run the project's CMake. These keys, and `needs`, ask for CMake's own results."""
    cmakes_keys = (recipe.outputs, recipe.targets, recipe.defines, recipe.wheel, recipe.preset)
    return not (recipe.system or recipe.commands or is_needed or any(cmakes_keys))
