"""What a recipe was built with: its platform, its Python, its torch and its libraries."""

import os

from .._build.environment import all_dependencies, python_tools
from .._build.plan import Build
from .._python.interpreter import Interpreter, examine_python
from .._store.programs import running_python

#: The platform in a wheel's tag, until auditwheel has found the manylinux that fits.
PLATFORM = f"linux_{os.uname().machine}"


def find_python(build: Build) -> Interpreter:
    return examine_python(python_tools(build).interpreter or running_python())


def list_library_folders(build: Build) -> list[str]:
    """Returns the folders of the libraries that the recipe's binaries were linked with."""
    prefixes = [prefix for need in build.needs for prefix in need.prefixes]
    folders = [str(prefix / name) for prefix in prefixes for name in ("lib", "lib64", "")]
    folders += all_dependencies(build).libs
    folders += python_tools(build).appended.get("LD_RUN_PATH", ())
    folders.append(str(build.toolkit.lib))
    if build.compilers.supplied_folder:
        folders.append(f"{build.compilers.supplied_folder}/lib")
    return [folder for folder in folders if os.path.isdir(folder)]
