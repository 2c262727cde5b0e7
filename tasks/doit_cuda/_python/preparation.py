"""Makes a recipe's Python and its packages ready for the build's tools, in .work/NAME/python/."""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

from .._build import values
from .._build.plan import Build
from .._build.stamps import PythonTools
from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._toolchain.torch import Torch
from .._trace.seen import CONTENT, EXISTENCE, OUTPUT, Seen, World
from . import environments, interpreter, requirements, torches
from .interpreter import Interpreter
from .running import PYTHON


def choose(
    build: Build, system: str, folder: Path, log: Log, more: Sequence[Requirement] = ()
) -> tuple[Interpreter, Torch | None]:
    """For the project in `folder`. `more` are requirements beyond those that it declares."""
    declared = requirements.declared(folder, system)
    base = python = interpreter.find(build.project, build.python)
    if system == "python" and not python.has_headers:
        raise Error(
            f"recipe {build.name} needs Python.h, which {python.path} lacks.",
            "Install python3-dev (python3-devel on Red Hat).",
        )
    if system == "python" and python.version not in declared.pythons:
        raise Error(
            f"recipe {build.name} requires Python {declared.pythons}, and {python.path} is {python.version}.",
            "Run doit with such a Python or, for a wheel, name one with python=.",
        )
    torch = None
    if declared.torch or build.recipe.torch:
        python, torch = torches.supply(build, base, declared.torch or Requirement("torch"), log)
    # A CMake project may bring pybind11 itself, or do without; the user's own environment is then all that it sees.
    if system == "python" or python.path != PYTHON:
        python = environments.meeting(build.project, python, [*declared.requires, *more], log)
    return python, torch


def _script(path: Path, program: str, *last: str) -> None:
    fs.write(path, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(program)} "$@" {shlex.join(last)}\n'))
    path.chmod(0o755)


def _torch_architectures(build: Build) -> str:
    words = []
    for number, _, kind in (word.partition("-") for word in values.numbered(build)):
        words.append(re.sub(r"(\d\D?)$", r".\1", number) + ("" if kind == "real" else "+PTX"))
    return ";".join(words)


def _for_backends(build: Build, backend: str) -> dict[str, str]:
    """What a CMake recipe is told by -D, for the CMake or Meson that a backend starts."""
    found = {"CUDAARCHS": ";".join(values.architectures(build)), "CMAKE_BUILD_TYPE": build.type}
    found |= dict.fromkeys(("CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT"), str(build.toolkit.root))
    if backend == "mesonpy":
        found["CUFLAGS"] = " ".join([*values.gencode(build), os.environ.get("CUFLAGS", "")]).strip()
    return found


def _link_build_tools(build: Build, python: Interpreter, required: Sequence[Requirement]) -> None:
    """The project's own choice comes before ours, and ours before the system's, which may be too old."""
    tools = {"cmake": build.plan.cmake, "ninja": build.plan.ninja}
    for name in {"meson", *(each.name for each in required)} & {"meson", *tools}:
        if path := shutil.which(name, path=os.path.dirname(python.path)):
            tools[name] = path
    for name, path in tools.items():
        (build.python_dir / "bin" / name).symlink_to(path)


def places(build: Build, python: Interpreter) -> dict[str, str]:
    """The folders of this machine that a wheel must not name, each with what stands for it. The longest is last."""
    project, prefix = build.project, build.toolchain.prefix
    found = {str(project.root): ".", str(project.shared_cache): "cache", python.include: "python"}
    found |= dict.fromkeys(python.sites, "site-packages") | ({str(prefix): "compiler"} if prefix else {})
    for each in (build, *build.needs):
        found |= {str(each.source): each.recipe.name, str(each.build_dir): each.recipe.name}
    if not build.toolkit.root.is_relative_to("/usr"):
        found[str(build.toolkit.root)] = "cuda"
    found |= {os.path.realpath(path): label for path, label in found.items()}
    return {path: found[path] for path in sorted(found, key=len) if path != "/"}


def _wrap_compilers(build: Build, python: Interpreter) -> dict[str, str]:
    """__FILE__ is to name no folder of this machine. CXXFLAGS would replace setuptools' own flags, -O3 among them."""
    folder, toolchain = build.python_dir / "bin", build.toolchain
    flags = [f"-ffile-prefix-map={path}={label}" for path, label in places(build, python).items() if "=" not in path]
    programs = {"CXX": ("g++", toolchain.cxx.path), "CC": ("gcc", toolchain.cc)}
    wrapped = {}
    for variable, (name, program) in programs.items():
        if program and variable not in (build.recipe.env or {}):
            _script(folder / name, program, *flags)
            wrapped[variable] = str(folder / name)
    if "CXX" in wrapped and toolchain.host == toolchain.cxx and not build.toolkit.own_compiler:
        wrapped |= dict.fromkeys(("CUDAHOSTCXX", "NVCC_CCBIN"), wrapped["CXX"])
    return wrapped


def _link_torchs_libraries(build: Build, torch: Torch) -> list[str]:
    """NVIDIA's libraries that came with torch and that the toolkit lacks, by the names that a linker asks for."""
    links, folders = build.python_dir / "link", set()
    for library in sorted(Path(torch.folder).parent.glob("nvidia/*/lib/lib*.so.*")):
        name = library.name.split(".so.")[0] + ".so"
        if not (any(build.toolkit.lib.glob(f"{name}*")) or (links / name).exists()):
            links.mkdir(exist_ok=True)
            (links / name).symlink_to(library)
            folders.add(str(library.parent))
    return sorted(folders)


def prepare(build: Build, system: str, log: Log, more: Sequence[Requirement] = ()) -> Seen:
    """Returns what the result rests on."""
    source, folder = build.source / build.recipe.subdir, build.python_dir
    python, torch = choose(build, system, source, log, more)
    declared = requirements.declared(source, system)
    fs.remove(folder)
    for name in ("python", "python3"):
        _script(folder / "bin" / name, python.path)
    # first.cmake reads these two, and only in a project that looks for a package.
    variables = {"CMAKE_DOIT_PYTHON": python.path, "CMAKE_DOIT_SITES": ";".join(python.sites)}
    last: dict[str, list[str]] = {}
    if build.portable_for is not None and (system == "python" or build.recipe.wheel or build.is_needed):
        variables |= _wrap_compilers(build, python)
    # Debian's pyconfig.h includes one from /usr/include, which the supplied compiler does not search.
    for config in Path(python.include).parent.glob(f"*-linux-*/{Path(python.include).name}"):
        (folder / "include" / config.parent.name).mkdir(parents=True)
        (folder / "include" / config.parent.name / config.name).symlink_to(config)
        last |= {name: [str(folder / "include")] for name in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")}
    if system == "python":
        variables |= _for_backends(build, declared.backend)
        _link_build_tools(build, python, [*declared.requires, *more])
        last["PATH"] = [os.path.dirname(python.path)]
        last["CMAKE_PREFIX_PATH"] = [*filter(None, map(python.package, ("torch", "pybind11", "nanobind")))]
    if torch or system == "python":
        variables |= {"TORCH_CUDA_ARCH_LIST": _torch_architectures(build), "FORCE_CUDA": "1"}
    if torch:
        variables["TORCH_NO_COMPILER_WRAPPER"] = "1"  # it would call ccache in a way that misses changes in a .cu file
        variables["CMAKE_DOIT_CXX11_ABI"] = str(int(torch.cxx11_abi))
        nvidia = glob.escape(f"{os.path.dirname(torch.folder)}/nvidia")
        # Torch's headers include cuBLAS's and its like. These come after the toolkit's own.
        last.setdefault("CPLUS_INCLUDE_PATH", []).extend(sorted(glob.glob(f"{nvidia}/*/include")))
        last["LD_RUN_PATH"] = [f"{torch.folder}/lib", *_link_torchs_libraries(build, torch)]
        last |= {name: [str(folder / "link")] for name in ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH")}
    tools = PythonTools(python.path, torch.folder if torch else "", variables, last)
    fs.save(folder / "tools.json", tools._asdict())
    keys = [f"{OUTPUT}{folder}/tools.json", *(f"{OUTPUT}{path}" for path in (folder / "bin").iterdir())]
    keys += [f"{CONTENT}{torch.folder}/version.py"] if torch else []
    if system == "python":
        keys += [f"{CONTENT}{source}/{name}" for name in requirements.FILES]
        needed = (python.distribution(each.name) for each in declared.requires)
        keys += [f"{EXISTENCE}{found.locate_file(_folder_of(found))}" for found in needed if found]
    return World(build.project).states([*keys, EXISTENCE + python.path])


def _folder_of(found: Distribution) -> str:
    """Its name holds the version."""
    return next((str(path.parent) for path in found.files or () if path.name == "METADATA"), "")
