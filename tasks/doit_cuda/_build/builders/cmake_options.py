"""What we tell CMake."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from ..._core.process import capture
from ..._store import programs
from ..._toolchain.architecture_choice import is_arch_given
from .. import placeholders
from ..environment import find_ccache, has_static_programs, linker_dir, python_tools
from ..plan import Build

_STATIC_RUNTIME = "-static-libstdc++ -static-libgcc"
_DEVICE_DEBUG_FLAGS = {"Debug": "-G", "RelWithDebInfo": "-lineinfo"}


def toolchain_file(build: Build) -> Path:
    """In ccache's key, this file stands for the compilers with all their parts."""
    return build.type_dir / "toolchain.txt"


def ccache_variables(build: Build, env: Mapping[str, str]) -> dict[str, str]:
    """By itself, ccache does not look at the programs behind the compiler's driver."""
    files = filter(None, [str(toolchain_file(build)), env.get("CCACHE_EXTRAFILES")])
    return {"CCACHE_EXTRAFILES": ":".join(files)}


def _get_variable(build: Build, name: str) -> str:
    return placeholders.fill_env(build).get(name) or os.environ.get(name, "")


def choose_generator(build: Build) -> str:
    return _get_variable(build, "CMAKE_GENERATOR") or "Ninja"


def read_cache_entry(build: Build, name: str) -> str:
    """Returns a value from CMakeCache.txt, or "" if that has none."""
    cache = (build.build_dir / "CMakeCache.txt").read_text(errors="replace")
    entry = re.search(rf"^{name}:\w+=(.*)", cache, re.M)
    return entry[1] if entry else ""


def read_build_type(build: Build) -> str:
    """Returns the type that was configured, which a preset or a define may have chosen."""
    return read_cache_entry(build, "CMAKE_BUILD_TYPE") or build.type


def _is_ccache(name: str, value: str) -> bool:
    return name.endswith("_COMPILER_LAUNCHER") and ";" not in value and os.path.basename(value) == "ccache"


def without_ccache(defines: Mapping[str, str]) -> dict[str, str]:
    """ccache changes no output and not every machine has it, so it is no part of a key."""
    return {name: value for name, value in defines.items() if not _is_ccache(name, value)}


def choose_defines(build: Build) -> dict[str, str]:
    toolkit, settings, env = build.toolkit, build.project.settings, placeholders.fill_env(build)
    recipes_architectures = None if is_arch_given(build.project) else env.get("CUDAARCHS")
    defines = {
        "CMAKE_BUILD_TYPE": env.get("CMAKE_BUILD_TYPE") or build.type,
        "CMAKE_CUDA_COMPILER": str(toolkit.nvcc),
        "CMAKE_CUDA_ARCHITECTURES": recipes_architectures or ";".join(build.cmake_architectures),
        "CUDAToolkit_ROOT": str(toolkit.root),
        "CUDA_TOOLKIT_ROOT_DIR": str(toolkit.root),
        "CMAKE_LIBRARY_PATH": str(linker_dir(build)),
        "CMAKE_INSTALL_PREFIX": str(build.install_dir),
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        # CMake 4 refuses projects that ask for an older CMake than this.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        # We decide when to configure, by content. Ninja would go by the clock.
        "CMAKE_SUPPRESS_REGENERATION": "ON",
    }
    if choose_generator(build).startswith("Ninja"):
        defines["CMAKE_MAKE_PROGRAM"] = programs.find("ninja")
    if build.type in _DEVICE_DEBUG_FLAGS:
        defines[f"CMAKE_CUDA_FLAGS_{build.type.upper()}_INIT"] = _DEVICE_DEBUG_FLAGS[build.type]
    defines |= _choose_compilers(build) | _choose_linking(build) | _choose_launchers(build)
    defines |= placeholders.fill_defines(build)
    # first.cmake holds the project to these.
    defines["DOIT_CUDA_NVCC"] = defines["CMAKE_CUDA_COMPILER"]
    if is_arch_given(build.project):
        defines["DOIT_CUDA_ARCH"] = defines["CMAKE_CUDA_ARCHITECTURES"]
    if settings.build_type:
        defines["CMAKE_BUILD_TYPE"] = build.type
    return defines


def _choose_compilers(build: Build) -> dict[str, str]:
    defines = {}
    if not _get_variable(build, "CXX"):
        defines["CMAKE_CXX_COMPILER"] = build.compilers.cxx.path
    if not build.toolkit.own_compiler and not _get_variable(build, "CUDAHOSTCXX"):
        defines["CMAKE_CUDA_HOST_COMPILER"] = placeholders.fill_env(build).get("CXX") or build.compilers.host.path
    wrappers = python_tools(build).variables
    for variable, name in (("CXX", "CMAKE_CXX_COMPILER"), ("CUDAHOSTCXX", "CMAKE_CUDA_HOST_COMPILER")):
        if variable in wrappers:
            defines[name] = wrappers[variable]
    return defines


def _choose_linking(build: Build) -> dict[str, str]:
    defines = {}
    if build.is_pinned:  # it is to work wherever the build cache restores it
        defines["CMAKE_BUILD_RPATH_USE_ORIGIN"] = "ON"
    if not build.is_portable and not build.toolkit.lib.is_relative_to("/usr/lib"):
        defines["CMAKE_BUILD_RPATH"] = str(build.toolkit.lib)
    if has_static_programs(build) and _has_static_runtime(build):
        defines["CMAKE_EXE_LINKER_FLAGS_INIT"] = _STATIC_RUNTIME
        if build.compilers.supplied_folder:  # a bundle packs the C++ library to which the run path leads
            defines["CMAKE_SHARED_LINKER_FLAGS_INIT"] = shlex.quote(f"-Wl,-rpath,{build.compilers.supplied_folder}/lib")
    return defines


def _has_static_runtime(build: Build) -> bool:
    """Whether programs can carry their own C++ library, for nodes that have an older one."""
    return capture([build.compilers.cxx.path, "-print-file-name=libstdc++.a"]).text.startswith("/")


def _choose_launchers(build: Build) -> dict[str, str]:
    """ccache is taken for C and C++ where it is installed, unless a variable names another launcher or none."""
    defines = {}
    for language in ("C", "CXX"):
        name = f"CMAKE_{language}_COMPILER_LAUNCHER"
        is_set = name in os.environ or name in (build.recipe.env or {})
        launcher = _get_variable(build, name) if is_set else find_ccache()
        if launcher and _is_ccache(name, launcher):
            defines[name] = launcher
    return defines
