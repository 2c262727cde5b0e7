"""Configures with one of the project's CMake presets."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..._core import fs
from ..._core.log import Log
from ..._core.process import capture
from ..._core.text import list_briefly
from ..._store import programs
from ..._toolchain.architecture_choice import is_arch_given
from .. import placeholders
from ..plan import Build

# Of what we tell CMake unasked, a preset may choose these otherwise.
_DEFAULTS = re.compile(r"CMAKE_(BUILD_TYPE|CUDA_ARCHITECTURES|CXX_COMPILER|CUDA_HOST_COMPILER|\w+_COMPILER_LAUNCHER)")
# We and a preset may both have entries for these lists.
_LISTS = frozenset({"CMAKE_PROJECT_TOP_LEVEL_INCLUDES", "CMAKE_LIBRARY_PATH", "CMAKE_BUILD_RPATH"})
# A preset may also choose these through its environment, which CMake would not ask once we have set them.
_FROM_ENVIRONMENT = {
    "CMAKE_BUILD_TYPE": "CMAKE_BUILD_TYPE",
    "CMAKE_CXX_COMPILER": "CXX",
    "CMAKE_CUDA_ARCHITECTURES": "CUDAARCHS",
}
_LISTED_VALUE = re.compile(r'^  ([^\s:=]+)(?::\w+)?="(.*)"$', re.M)


class Preset(NamedTuple):
    variables: Mapping[str, str] = {}
    environment: Mapping[str, str] = {}


def read(build: Build, env: Mapping[str, str]) -> Preset:
    """CMake itself works out what the preset inherits. If it cannot, the run that configures will say why."""
    if not build.recipe.preset:
        return Preset()
    options = ["--preset", build.recipe.preset, "-N", "--log-level=VERBOSE"]
    listing = capture([programs.find("cmake"), "-S", build.source_subdir, *options], env=env)
    variables, _, environment = listing.text.partition("Preset environment variables:")
    return Preset(dict(_LISTED_VALUE.findall(variables)), dict(_LISTED_VALUE.findall(environment)))


def _list_asked_for(build: Build) -> set[str]:
    """Returns the variables that the recipe or a setting has chosen, which outrank a preset."""
    settings = build.project.settings
    names = {name.partition(":")[0] for name in placeholders.fill_defines(build)}
    if settings.build_type:
        names.add("CMAKE_BUILD_TYPE")
    if is_arch_given(build.project):
        names.add("CMAKE_CUDA_ARCHITECTURES")
    if build.is_portable or build.compilers.supplied_folder:
        names.update(["CMAKE_CXX_COMPILER", "CMAKE_CUDA_HOST_COMPILER"])
    return names


def make_arguments(build: Build, preset: Preset, defines: Mapping[str, str]) -> list[str]:
    """Returns CMake's arguments for the defines. A -D outranks the preset, which outranks the file after -C."""
    if not build.recipe.preset:
        return [f"-D{name}={value}" for name, value in defines.items()]
    yielding = set(filter(_DEFAULTS.fullmatch, defines)) - _list_asked_for(build)
    defaults = {name: defines[name] for name in sorted(yielding)}
    for name, variable in _FROM_ENVIRONMENT.items():
        if name in defaults and preset.environment.get(variable):
            defaults[name] = ";".join(preset.environment[variable].split())
    lines = [f'set({name} [==[{value}]==] CACHE STRING "")\n' for name, value in defaults.items()]
    defaults_file = build.build_dir / "CMakeFiles/doit-cuda-defaults"  # CMake removes a .cmake file from there
    fs.write(defaults_file, os.fsencode("".join(lines)))
    arguments = ["--preset", build.recipe.preset, "-C", str(defaults_file)]
    shared_lists = _LISTS.intersection(defines, preset.variables) - _list_asked_for(build)
    lists = {name: f"{defines[name]};{preset.variables[name]}" for name in shared_lists}
    return arguments + [f"-D{name}={value}" for name, value in {**defines, **lists}.items() if name not in yielding]


def note_unused(build: Build, log: Log) -> None:
    if build.recipe.preset or not any(build.source_subdir.glob("CMake*Presets.json")):
        return
    listing = capture([programs.find("cmake"), "-S", build.source_subdir, "--list-presets"])
    if names := re.findall(r'^  "([^"]+)"', listing.text, re.M):
        log.say(f'note: none of the CMake presets is used ({list_briefly(names)}); choose one with preset = "NAME"')
