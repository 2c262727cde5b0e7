"""Puts a built recipe's Python package into a folder as an unpacked wheel, whichever tool built the package."""

import os
import re
import shutil
from pathlib import Path

from .._build.builders.cmake import CMake
from .._build.builders.python import Python
from .._build.building import holding_source
from .._build.plan import Build
from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._trace.inputs import States
from . import dist_info
from .wheel_file import list_files, unzip_wheel

_DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-ml)\.so")


def check_recipe(build: Build, system: str) -> None:
    """Raises an error if the recipe can give no package. The check needs only the source."""
    if system == "cmake":
        dist_info.read_project_table(build)
    elif system != "python":
        raise Error(f"recipe {build.recipe.name} has a wheel key, which only a CMake project can have.")


def unpack_package(build: Build, tree: Path, log: Log) -> States:
    """Fills `tree`, and returns what was read for that besides the results of the build."""
    check_recipe(build, build.configuration.system)
    fs.remove(tree)
    states: States = {}
    if build.configuration.system == "python":
        _unpack_backends_wheel(build, tree)
    else:
        states = _install_cmake_component(build, tree, log)
    drivers = [name for name in list_files(tree) if _DRIVER_LIBRARY.match(os.path.basename(name))]
    if drivers:
        raise Error(
            f"recipe {build.recipe.name} installs {drivers[0]}, which would hide the real driver.",
            "Take it out of the package.",
        )
    return states


def _unpack_backends_wheel(build: Build, tree: Path) -> None:
    unzip_wheel(Python(build).wheel, tree)
    # pip installs these folders among the packages too, so their binaries must get run paths for that place.
    for folder in (*tree.glob("*.data/purelib"), *tree.glob("*.data/platlib")):
        shutil.copytree(folder, tree, dirs_exist_ok=True)
        fs.remove(folder)


def _install_cmake_component(build: Build, tree: Path, log: Log) -> States:
    component = build.recipe.wheel or ""
    fs.remove(tree)
    with holding_source(build):
        states = CMake(build).install_to(tree, log, "--component", component)
    if not list_files(tree):
        raise Error(
            f"recipe {build.recipe.name} installs nothing in the component {component}.",
            f"Add COMPONENT {component} to its install() commands.",
        )
    for folder in list(tree.rglob("__pycache__")):
        fs.remove(folder)
    for name in list_files(tree):
        if (tree / name).is_symlink():  # a wheel can hold no links
            with fs.replacing(tree / name) as copy:
                shutil.copy(tree / name, copy)
    return states | dist_info.write_dist_info(build, tree)
