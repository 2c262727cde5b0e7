"""Configures with one of the project's CMake presets."""

import os
import re
from collections.abc import Mapping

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


def make_arguments(build: Build, defines: Mapping[str, str]) -> list[str]:
    """Returns CMake's arguments for the defines. A -D outranks the preset, which outranks the file after -C."""
    if not build.recipe.preset:
        return [f"-D{name}={value}" for name, value in defines.items()]
    yielding = set(filter(_DEFAULTS.fullmatch, defines)) - _list_asked_for(build)
    lines = [f'set({name} [==[{defines[name]}]==] CACHE STRING "")\n' for name in sorted(yielding)]
    defaults_file = build.build_dir / "CMakeFiles/doit-cuda-defaults"  # CMake removes a .cmake file from there
    fs.write(defaults_file, os.fsencode("".join(lines)))
    arguments = ["--preset", build.recipe.preset, "-C", str(defaults_file)]
    return arguments + [f"-D{name}={value}" for name, value in defines.items() if name not in yielding]


def note_unused(build: Build, log: Log) -> None:
    if build.recipe.preset or not any(build.source_subdir.glob("CMake*Presets.json")):
        return
    listing = capture([programs.find("cmake"), "-S", build.source_subdir, "--list-presets"])
    if names := re.findall(r'^  "([^"]+)"', listing.text, re.M):
        log.say(f'note: none of the CMake presets is used ({list_briefly(names)}); choose one with preset = "NAME"')
