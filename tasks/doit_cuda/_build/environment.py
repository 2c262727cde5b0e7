"""The environment of the build tools and the compilers. Everything in it points at the one toolkit."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from .._core import fs
from . import values
from .plan import Build
from .stamps import PythonTools, Supplies

#: The variables by which we ourselves choose the tools' options. Those that the tools ask for are observed.
VARIABLES = (
    *("CMAKE_GENERATOR", "CXX", "CUDAHOSTCXX", "CUFLAGS"),
    *("CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"),
)
_DROPPED = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CUDAARCHS", "DESTDIR", "CCACHE_DIRECT")
_DEBUG_FLAGS = {"Debug": "-g -G", "RelWithDebInfo": "-g -lineinfo"}
_HOST_DEBUG_FLAGS = "-g -O0 -UNDEBUG"


def ccache() -> str | None:
    home = os.environ.get("CCACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")
    usable = os.access(home if os.path.exists(home) else os.path.dirname(home), os.W_OK)
    return shutil.which("ccache") if usable and not os.environ.get("CCACHE_DISABLE") else None


def sentinel(build: Build) -> Path:
    """An empty folder at the start of PATH, by which the observer learns which programs are searched for."""
    return build.deps_dir / "path" / "bin"


def compilers(build: Build) -> Path:
    """Where we chose the compilers, this holds them as gcc and g++, for nvcc and for Makefiles that name no other."""
    return build.deps_dir / "compilers"


def supplied(build: Build, others: Sequence[Build] = ()) -> Supplies:
    """This recipe's packages together with those of the recipes that it needs."""
    every = [each.deps for each in (build, *build.needs, *others)]
    return Supplies(
        id=" ".join(each.id for each in every),
        prefixes=[folder for each in every for folder in each.prefixes],
        includes=[folder for each in every for folder in each.includes],
        libs=[folder for each in every for folder in each.libs],
    )


def outside(build: Build) -> dict[str, str]:
    """The user's variables, and those that name the toolkit and the compilers."""
    toolkit, programs = build.toolkit, dict(build.toolchain.programs)
    env = {name: value for name, value in os.environ.items() if name not in _DROPPED}
    env |= {"CUDACXX": str(toolkit.nvcc), "CUDA_HOME": str(toolkit.root), "CUDA_PATH": str(toolkit.root)}
    if programs:
        env |= dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), programs["g++"])
        env |= {"CC": programs["gcc"]} if "gcc" in programs else {}
    return env


def python_tools(build: Build) -> PythonTools:
    """Empty for a recipe that is given no Python."""
    return PythonTools(**fs.load(build.python_dir / "tools.json") or {})


def for_tools(build: Build, system: str) -> dict[str, str]:
    python = python_tools(build)
    env = outside(build) | dict(python.variables)
    # Python would write into the source. ccache's direct mode skips the preprocessor, and so misses a new header.
    env |= {"PYTHONDONTWRITEBYTECODE": "1", "CCACHE_NODIRECT": "1"}
    env.setdefault("CCACHE_BASEDIR", str(build.project.root))
    env.setdefault("CMAKE_POLICY_VERSION_MINIMUM", "3.5")  # CMake 4 refuses a sub-build that asks for an older one
    env |= {name: values.with_jobs(build, value) for name, value in values.own_environment(build).items()}
    env = with_tools(build, system, env)
    for name, folders in python.last.items():
        if joined := ":".join(filter(None, [env.get(name), *folders])):
            env[name] = joined
    if python.interpreter:
        first, _, rest = env["PATH"].partition(":")
        env["PATH"] = f"{first}:{build.python_dir}/bin:{rest}"
    return env


def with_tools(build: Build, system: str, env: dict[str, str], others: Sequence[Build] = ()) -> dict[str, str]:
    """Adds the search paths and flags. `others` are more recipes whose packages are wanted."""
    toolkit, toolchain, packages = build.toolkit, build.toolchain, supplied(build, others)
    # What the supplied compiler builds needs its C++ library, unless that is linked in.
    is_linked_in = build.portable_for is not None and system in ("cmake", "python") and not packages.libs
    runtime = [f"{toolchain.prefix}/lib"] if toolchain.prefix and not is_linked_in else []

    def prepend(name: str, *paths: str | Path) -> None:
        if joined := ":".join(filter(None, [*map(str, paths), env.get(name)])):
            env[name] = joined

    def append(name: str, flags: str) -> None:
        env[name] = f"{env.get(name, '')} {flags}".strip()

    env["PATH"] = ":".join([env.get("PATH", os.defpath), *map(os.path.dirname, (build.plan.cmake, build.plan.ninja))])
    prepend("PATH", *([toolkit.nvcc.parent] if toolkit.root != Path("/usr") else []))
    prepend("PATH", sentinel(build), *([compilers(build)] if toolchain.programs else []))
    # CMake keeps the folders of LIBRARY_PATH out of the run path.
    prepend("LIBRARY_PATH", build.deps_dir / "link", toolkit.lib)
    prepend("CPATH", *packages.includes)
    prepend("CMAKE_INCLUDE_PATH", *packages.includes)
    prepend("PKG_CONFIG_PATH", *(f"{folder}/pkgconfig" for folder in packages.libs))
    needed = [folder for need in build.needs for folder in need.prefixes]
    prepend("CMAKE_PREFIX_PATH", *needed, *packages.prefixes)
    if system == "cmake":
        flags = [flag for lib in packages.libs for flag in (f"-L{lib}", f"-Wl,-rpath,{lib}")]
        flags += [f"-Wl,-rpath,{lib}" for lib in runtime]
        append("LDFLAGS", shlex.join(flags))
        append("LDFLAGS", f'-Xlinker "-rpath-link={build.deps_dir}/link/indirect"')  # quoted alike in every project
        return env

    if system == "python" and is_linked_in and toolchain.prefix:
        append("LDFLAGS", "-static-libstdc++ -Wl,--exclude-libs,libstdc++.a")
    if system == "python" and build.type == "Debug":  # setuptools takes Python's own flags, -O3 among them
        append("CFLAGS", _HOST_DEBUG_FLAGS)
        append("CXXFLAGS", _HOST_DEBUG_FLAGS)
    # A Makefile may ignore LDFLAGS, but the compiler and the linker read these themselves.
    libs: list[str | Path] = [*(folder / name for folder in needed for name in ("lib", "lib64", "")), *packages.libs]
    prepend("CPATH", *(folder / name for folder in needed for name in ("include", "")))
    if toolkit.include != Path("/usr/include"):
        prepend("CPATH", toolkit.include)
    prepend("PKG_CONFIG_PATH", *(folder / "lib/pkgconfig" for folder in needed))
    prepend("LIBRARY_PATH", *libs)
    prepend("LD_RUN_PATH", *libs, *runtime, *([] if toolkit.lib.is_relative_to("/usr/lib") else [toolkit.lib]))
    env.setdefault("COMPILER_PATH", str(build.deps_dir / "link"))
    if env.get("CUDAHOSTCXX"):
        env.setdefault("NVCC_CCBIN", env["CUDAHOSTCXX"])
    if build.type in _DEBUG_FLAGS:
        append("NVCC_APPEND_FLAGS", _DEBUG_FLAGS[build.type])
    return env
