"""The build systems. To list a system here is to add it: its builder is the file of that name in builders/.

The list is apart from the builders, so that a run with nothing to do can check a recipe without loading them.
"""

#: Each system with the files that mark such a project. A recipe that names no system gets the first that fits.
SYSTEMS: dict[str, tuple[str, ...]] = {
    "cmake": ("CMakeLists.txt",),
    "python": ("pyproject.toml", "setup.py"),
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "command": (),
}
