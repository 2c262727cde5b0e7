"""What a recipe was built with: its platform, its Python, its torch and its libraries."""

import os

from .._build.environment import python_tools, supplied
from .._build.plan import Build
from .._python import interpreter
from .._python.interpreter import Interpreter
from .._python.running import PYTHON

#: The platform in a wheel's tag, until auditwheel has found the manylinux that fits.
PLATFORM = f"linux_{os.uname().machine}"


def find_python(build: Build) -> Interpreter:
    return interpreter.ask(python_tools(build).interpreter or PYTHON)


def find_torch(build: Build) -> str:
    """Returns the folder of the torch package, or "" if the recipe was not built against torch."""
    return python_tools(build).torch


def list_library_folders(build: Build) -> list[str]:
    """Returns the folders of the libraries that the recipe's binaries were linked with."""
    prefixes = [prefix for need in build.needs for prefix in need.prefixes]
    folders = [str(prefix / name) for prefix in prefixes for name in ("lib", "lib64", "")]
    folders += supplied(build).libs
    folders += python_tools(build).last.get("LD_RUN_PATH", ())
    folders.append(str(build.toolkit.lib))
    if build.toolchain.prefix:
        folders.append(f"{build.toolchain.prefix}/lib")
    return [folder for folder in folders if os.path.isdir(folder)]
