"""Hands our variables to CMake, each so that the right party has the last word. From the strongest to the weakest:

1. what the recipe or a setting asks for, and what our steps depend on, such as the toolkit: given by -D
2. the preset
3. our defaults: given in the file after -C, or by -D if there is no preset

A toolchain file outranks our default compilers too. Those are then given in a file that CMake includes after it.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..._core import fs
from ..._toolchain.architecture_choice import is_arch_given
from .. import placeholders
from ..plan import Build
from .cmake_presets import Preset

_INCLUDES = "CMAKE_PROJECT_TOP_LEVEL_INCLUDES"
_COMPILERS = re.compile(r"CMAKE_(CXX_COMPILER|CUDA_HOST_COMPILER|\w+_COMPILER_LAUNCHER)")
_DEFAULTS = re.compile(rf"CMAKE_BUILD_TYPE|CMAKE_CUDA_ARCHITECTURES|{_COMPILERS.pattern}")
# We and a preset may both have entries for these lists.
_LISTS = frozenset({_INCLUDES, "CMAKE_LIBRARY_PATH", "CMAKE_BUILD_RPATH"})
# A preset may also choose these through its environment, which CMake would not ask once we have set them.
_FROM_ENVIRONMENT = {
    "CMAKE_BUILD_TYPE": "CMAKE_BUILD_TYPE",
    "CMAKE_CXX_COMPILER": "CXX",
    "CMAKE_CUDA_ARCHITECTURES": "CUDAARCHS",
}


def has_toolchain_file(defines: Mapping[str, str], preset: Preset, env: Mapping[str, str]) -> bool:
    names = (*defines, *env, *preset.variables, *preset.environment)
    return any(name.partition(":")[0] == "CMAKE_TOOLCHAIN_FILE" for name in names)


def make(build: Build, defines: Mapping[str, str], preset: Preset, env: Mapping[str, str]) -> list[str]:
    asked_for = _list_asked_for(build)
    defaults = {name: value for name, value in defines.items() if _DEFAULTS.fullmatch(name) and name not in asked_for}
    firm = {name: value for name, value in defines.items() if name not in defaults}
    for name, variable in _FROM_ENVIRONMENT.items():
        if name in defaults and preset.environment.get(variable):
            defaults[name] = ";".join(preset.environment[variable].split())

    includes = [str(Path(__file__).with_name("first.cmake")), firm.get(_INCLUDES)]
    if has_toolchain_file(defines, preset, env):
        compilers = {name: value for name, value in defaults.items() if _COMPILERS.fullmatch(name)}
        defaults = {name: value for name, value in defaults.items() if name not in compilers}
        includes.insert(0, _write_defaults(build, "doit-cuda-compilers", compilers))
    firm[_INCLUDES] = ";".join(filter(None, includes))

    if not build.recipe.preset:
        return _as_options(defaults | firm)
    for name in _LISTS.intersection(firm, preset.variables) - asked_for:
        firm[name] += f";{preset.variables[name]}"
    defaults_file = _write_defaults(build, "doit-cuda-defaults", defaults)
    return ["--preset", build.recipe.preset, "-C", defaults_file, *_as_options(firm)]


def _list_asked_for(build: Build) -> set[str]:
    """Returns the variables that the recipe or a setting has chosen."""
    names = {name.partition(":")[0] for name in placeholders.fill_defines(build)}
    if build.project.settings.build_type:
        names.add("CMAKE_BUILD_TYPE")
    if is_arch_given(build.project):
        names.add("CMAKE_CUDA_ARCHITECTURES")
    if build.is_portable or build.compilers.supplied_folder:
        names.update(["CMAKE_CXX_COMPILER", "CMAKE_CUDA_HOST_COMPILER"])
    return names


def _as_options(variables: Mapping[str, str]) -> list[str]:
    return [f"-D{name}={value}" for name, value in variables.items()]


def _write_defaults(build: Build, file_name: str, defaults: Mapping[str, str]) -> str:
    path = build.build_dir / "CMakeFiles" / file_name  # with no ending, as CMake removes a .cmake file from there
    script = "".join(
        f'if(NOT DEFINED {name})\n    set({name} [==[{value}]==] CACHE STRING "")\nendif()\n'
        for name, value in sorted(defaults.items())
    )
    fs.write(path, os.fsencode(script))
    return str(path)
