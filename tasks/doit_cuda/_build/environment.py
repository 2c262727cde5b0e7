"""The environment of CMake and the compilers. Everything in it points at the one toolkit."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from .. import _files
from .plan import Build
from .stamps import Supplies

#: The user's variables that are honoured, and count as inputs.
VARIABLES = (
    *("CMAKE_GENERATOR", "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE"),
    *("CMAKE_PREFIX_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CC", "CXX", "CUDAHOSTCXX", "CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
    *("CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"),
)
_HEADERS = ("", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tcc")


def generator() -> str:
    return os.environ.get("CMAKE_GENERATOR") or "Ninja"


def ccache() -> str | None:
    home = os.environ.get("CCACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")
    usable = os.access(home if os.path.exists(home) else os.path.dirname(home), os.W_OK)
    return shutil.which("ccache") if usable and not os.environ.get("CCACHE_DISABLE") else None


def supplied(build: Build) -> Supplies:
    """This recipe's packages together with those of the recipes that it needs."""
    every = [each.deps for each in (build, *build.needs)]
    return Supplies(
        id=" ".join(each.id for each in every),
        prefixes=[folder for each in every for folder in each.prefixes],
        includes=[folder for each in every for folder in each.includes],
        libs=[folder for each in every for folder in each.libs],
    )


def for_tools(build: Build, listing: list[str] | None = None) -> dict[str, str]:
    """Give the source's `listing` when compiling."""
    toolkit, packages = build.toolkit, supplied(build)
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "CUDAARCHS", "DESTDIR")}

    def prepend(name: str, *paths: str | Path) -> None:
        if joined := ":".join(filter(None, [*map(str, paths), env.get(name)])):
            env[name] = joined

    env |= {"CUDACXX": str(toolkit.nvcc), "CUDA_HOME": str(toolkit.root), "CUDA_PATH": str(toolkit.root)}
    if toolkit.root != Path("/usr"):
        prepend("PATH", toolkit.nvcc.parent)
    env["PATH"] = ":".join([env.get("PATH", os.defpath), *map(os.path.dirname, (build.plan.cmake, build.plan.ninja))])
    # CMake keeps the folders of LIBRARY_PATH out of the run path.
    prepend("LIBRARY_PATH", build.deps_dir / "link", toolkit.lib)
    prepend("CPATH", *packages.includes)
    prepend("CMAKE_INCLUDE_PATH", *packages.includes)
    prepend("PKG_CONFIG_PATH", *(f"{folder}/pkgconfig" for folder in packages.libs))
    prepend("CMAKE_PREFIX_PATH", *(need.install_dir for need in build.needs), *packages.prefixes)
    if packages.libs:
        flags = [flag for folder in packages.libs for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
        env["LDFLAGS"] = f"{env.get('LDFLAGS', '')} {shlex.join(flags)}"
    if listing is not None:
        # ccache remembers which headers a file read, and would miss a new one that hides one of them.
        headers = build.folder / "headers.txt"
        _files.write(headers, "\n".join(name for name in listing if os.path.splitext(name)[1] in _HEADERS))
        prepend("CCACHE_EXTRAFILES", headers)
    return env
