"""What we tell CMake."""

from __future__ import annotations

import os
from pathlib import Path

from ..._core.process import capture
from ..._project.architectures import VARIABLES
from .. import values
from ..environment import ccache, python_tools, supplied
from ..plan import Build

_CUDA_LAUNCHER = f"/bin/sh;{Path(__file__).with_name('ccache_cuda.sh')};"
_STATIC = "-static-libstdc++ -static-libgcc"
_DEVICE_DEBUG = {"Debug": "-G", "RelWithDebInfo": "-lineinfo"}


def _variable(build: Build, name: str) -> str:
    return values.own_environment(build).get(name) or os.environ.get(name, "")


def generator(build: Build) -> str:
    return _variable(build, "CMAKE_GENERATOR") or "Ninja"


def is_ccache(name: str, value: str) -> bool:
    program = value.removeprefix(_CUDA_LAUNCHER)
    return name.endswith("_COMPILER_LAUNCHER") and ";" not in program and os.path.basename(program) == "ccache"


def _has_static_runtime(build: Build) -> bool:
    """Whether programs can carry their own C++ library, for nodes that have an older one."""
    return capture([build.toolchain.cxx.path, "-print-file-name=libstdc++.a"]).text.startswith("/")


def defines(build: Build) -> dict[str, str]:
    toolkit = build.toolkit
    found = {
        "CMAKE_BUILD_TYPE": build.type,
        "CMAKE_CUDA_COMPILER": str(toolkit.nvcc),
        "CMAKE_CUDA_ARCHITECTURES": ";".join(values.architectures(build)),
        "CUDAToolkit_ROOT": str(toolkit.root),
        "CUDA_TOOLKIT_ROOT_DIR": str(toolkit.root),
        "CMAKE_LIBRARY_PATH": str(build.deps_dir / "link"),
        "CMAKE_INSTALL_PREFIX": str(build.install_dir),
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        # CMake 4 refuses projects that ask for an older CMake than this.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        # We decide when to configure, by content. Ninja would go by the clock.
        "CMAKE_SUPPRESS_REGENERATION": "ON",
    }
    if generator(build).startswith("Ninja"):
        found["CMAKE_MAKE_PROGRAM"] = build.plan.ninja
    if not _variable(build, "CXX"):
        found["CMAKE_CXX_COMPILER"] = build.toolchain.cxx.path
    if not toolkit.own_compiler and not _variable(build, "CUDAHOSTCXX"):
        found["CMAKE_CUDA_HOST_COMPILER"] = values.own_environment(build).get("CXX") or build.toolchain.host.path
    for variable, name in (("CXX", "CMAKE_CXX_COMPILER"), ("CUDAHOSTCXX", "CMAKE_CUDA_HOST_COMPILER")):
        if wrapper := python_tools(build).variables.get(variable):
            found[name] = wrapper
    if build.type in _DEVICE_DEBUG:
        found[f"CMAKE_CUDA_FLAGS_{build.type.upper()}_INIT"] = _DEVICE_DEBUG[build.type]
    if build.is_pinned:  # so that it works wherever the cache restores it
        found["CMAKE_BUILD_RPATH_USE_ORIGIN"] = "ON"
    if build.portable_for is None and not toolkit.lib.is_relative_to("/usr/lib"):
        found["CMAKE_BUILD_RPATH"] = str(toolkit.lib)
    if build.portable_for is not None and not supplied(build).libs and _has_static_runtime(build):
        found["CMAKE_EXE_LINKER_FLAGS_INIT"] = _STATIC
        if build.toolchain.prefix:  # its C++ library is newer than the systems that it builds for
            hidden = f"{_STATIC} -Wl,--exclude-libs,libstdc++.a:libgcc_eh.a"
            found |= {f"CMAKE_{kind}_LINKER_FLAGS_INIT": hidden for kind in ("SHARED", "MODULE")}
    for name in (f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA")):
        asked = _variable(build, name) if name in os.environ or name in (build.recipe.env or {}) else ccache()
        if asked and is_ccache(name, asked):
            found[name] = asked
    found |= values.defines(build)
    # first.cmake holds the project to these.
    found["DOIT_CUDA_NVCC"] = found["CMAKE_CUDA_COMPILER"]
    if build.project.settings.arch and build.project.places.get("arch") not in VARIABLES:
        found["DOIT_CUDA_ARCH"] = found["CMAKE_CUDA_ARCHITECTURES"]
    if build.project.settings.build_type:
        found["CMAKE_BUILD_TYPE"] = build.type
    if is_ccache(name := "CMAKE_CUDA_COMPILER_LAUNCHER", found.get(name, "")):
        found[name] = _CUDA_LAUNCHER + found[name]
    return found
