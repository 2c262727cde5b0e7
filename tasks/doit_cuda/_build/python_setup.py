"""Makes a recipe's Python and its packages ready for the build's tools, in .work/NAME/python/."""

import glob
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._core import fs
from .._core.errors import Error
from .._core.log import Log
from .._python import build_packages, requirements, torch_architectures
from .._python.installed_torch import Torch
from .._python.interpreter import Interpreter, find_python
from .._python.requirements import read_requirements
from .._python.torch_choice import choose_torch
from .._store import programs
from .._toolchain.architecture_choice import Architecture, is_arch_given
from .._trace.inputs import Kind, States, states_of
from .environment import PythonTools, python_tools_file
from .plan import Build


def choose_python(
    build: Build, system: str, folder: Path, log: Log, more: Sequence[Requirement] = ()
) -> tuple[Interpreter, Torch | None]:
    """Returns the Python and the torch for the project in `folder`. `more` are requirements beyond its own."""
    has_backend = system == "python"
    declared = read_requirements(folder, has_backend=has_backend)
    python = find_python(build.project, build.python)
    if has_backend and not python.has_headers:
        raise Error(
            f"recipe {build.name} needs Python.h, which {python.path} lacks.",
            "Install python3-dev (python3-devel on Red Hat).",
        )
    if has_backend and python.version not in declared.python_versions:
        raise Error(
            f"recipe {build.name} requires Python {declared.python_versions}, and {python.path} is {python.version}.",
            "Run doit with such a Python or, for a wheel, name one with python=.",
        )
    torch = None
    if declared.torch or build.recipe.torch:
        wanted = declared.torch or Requirement("torch")
        python, torch = choose_torch(build.project, build.recipe, build.toolkit, python, wanted, log)
    # A CMake project may bring pybind11 itself, or do without; the user's own environment is then all that it sees.
    project, name = build.project, build.recipe.name
    if has_backend or python.path != programs.running_python() or build_packages.is_locked(project, name):
        own = _find_wheels_of_needs(build)
        wanted_packages = [each for each in (*declared.packages, *more) if canonicalize_name(each.name) not in own]
        python = build_packages.supply(project, name, python, wanted_packages, log)
    return python, torch


def _find_wheels_of_needs(build: Build) -> dict[str, Path]:
    """Returns the wheels that the backends of needed recipes have built, by their packages' names."""
    wheels = (wheel for need in build.needs for wheel in need.backend_dir.glob("dist/*.whl"))
    return {canonicalize_name(wheel.name.partition("-")[0]): wheel for wheel in wheels}


def prepare(build: Build, system: str, log: Log, more: Sequence[Requirement] = ()) -> States:
    """Returns the states of what the result rests on."""
    has_backend, folder = system == "python", build.python_dir
    python, torch = choose_python(build, system, build.source_subdir, log, more)
    declared = read_requirements(build.source_subdir, has_backend=has_backend)
    fs.remove(folder)
    for name in ("python", "python3"):
        _write_wrapper(folder / "bin" / name, python.path)
    # first.cmake reads these two, and only in a project that looks for a package.
    variables = {"CMAKE_DOIT_PYTHON": python.path, "CMAKE_DOIT_SITES": ";".join(python.sites)}
    appended: dict[str, list[str]] = defaultdict(list)
    if build.is_portable and (has_backend or build.recipe.wheel or build.is_needed):
        variables |= _wrap_compilers(build, python)
    if _link_debians_pyconfig(python, folder / "include"):
        appended["C_INCLUDE_PATH"].append(str(folder / "include"))
        appended["CPLUS_INCLUDE_PATH"].append(str(folder / "include"))
    required = {canonicalize_name(each.name) for each in (*declared.packages, *more)}
    wheels = [wheel for name, wheel in _find_wheels_of_needs(build).items() if name in required]
    for wheel in wheels:  # the build imports these, and not a version that is installed
        shutil.unpack_archive(wheel, folder / wheel.stem, "zip")
        appended["PYTHONPATH"].append(str(folder / wheel.stem))
    if has_backend:
        variables |= _variables_for_backend(build)
        _link_build_tools(build, python, [*declared.packages, *more])
        appended["PATH"].append(os.path.dirname(python.path))
        appended["CMAKE_PREFIX_PATH"] += filter(None, map(python.find_package, ("torch", "pybind11", "nanobind")))
    if torch or has_backend:
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(each.for_torch for each in _choose_for_torch(build, torch))
        variables["FORCE_CUDA"] = "1"
    if torch:
        variables["TORCH_NO_COMPILER_WRAPPER"] = "1"  # it would call ccache in a way that misses changes in a .cu file
        variables["CMAKE_DOIT_CXX11_ABI"] = str(int(torch.cxx11_abi))
        # Torch's headers include cuBLAS's and its like. These come after the toolkit's own.
        nvidia = glob.escape(f"{os.path.dirname(torch.folder)}/nvidia")
        appended["CPLUS_INCLUDE_PATH"] += sorted(glob.glob(f"{nvidia}/*/include"))
        appended["LD_RUN_PATH"] += [f"{torch.folder}/lib", *_link_torchs_libraries(build, torch, folder / "link")]
        appended["LIBRARY_PATH"].append(str(folder / "link"))
        appended["CMAKE_LIBRARY_PATH"].append(str(folder / "link"))
    fs.save(python_tools_file(build), PythonTools(python.path, torch.folder if torch else "", variables, appended))

    read = [f"{torch.folder}/version.py"] if torch else []
    read += map(str, wheels)
    present = [python.path]
    if has_backend:
        read += [f"{build.source_subdir}/{name}" for name in requirements.FILES]
        installed = filter(None, (python.find_distribution(each.name) for each in declared.packages))
        present += map(_find_dist_info, installed)
    states = states_of(build.project, Kind.OUTPUT, [python_tools_file(build), *(folder / "bin").iterdir()])
    return states | states_of(build.project, Kind.CONTENT, read) | states_of(build.project, Kind.EXISTENCE, present)


def _choose_for_torch(build: Build, torch: Torch | None) -> list[Architecture]:
    """What the user has asked for by arch= is not ours to change."""
    names_architectures = set(build.project.settings.arch) - {"native", "all", "all-major"}
    if not torch or (names_architectures and is_arch_given(build.project)):
        return build.architectures
    return torch_architectures.fit(build.architectures, torch, build.toolkit.architectures)


def _find_dist_info(distribution: Distribution) -> str:
    """The name of that folder holds the version."""
    folder = next((str(path.parent) for path in distribution.files or () if path.name == "METADATA"), "")
    return str(distribution.locate_file(folder))


def _write_wrapper(path: Path, program: str, *last_arguments: str) -> None:
    script = f'#!/bin/sh\nexec {shlex.quote(program)} "$@" {shlex.join(last_arguments)}\n'
    fs.write(path, os.fsencode(script), mode=0o755)


def _variables_for_backend(build: Build) -> dict[str, str]:
    """What a CMake recipe is told by -D, for the CMake that a backend starts."""
    return {
        "CUDAARCHS": ";".join(build.cmake_architectures),
        "CMAKE_BUILD_TYPE": build.type,
        "CUDAToolkit_ROOT": str(build.toolkit.root),
        "CUDA_TOOLKIT_ROOT": str(build.toolkit.root),
    }


def _link_build_tools(build: Build, python: Interpreter, required: Sequence[Requirement]) -> None:
    """The project's own choice comes before ours, and ours before the system's, which may be too old."""
    tools = {name: programs.find(name) for name in ("cmake", "ninja")}
    for name in {"meson"} | ({each.name for each in required} & tools.keys()):
        if path := shutil.which(name, path=os.path.dirname(python.path)):
            tools[name] = path
    for name, path in tools.items():
        (build.python_dir / "bin" / name).symlink_to(path)


def _link_debians_pyconfig(python: Interpreter, include: Path) -> bool:
    """Debian's pyconfig.h includes another from /usr/include, which the supplied compiler does not search."""
    for folder in Path(python.include).parent.glob(f"*-linux-*/{Path(python.include).name}"):
        (include / folder.parent.name).mkdir(parents=True)
        (include / folder.parent.name / folder.name).symlink_to(folder)
    return include.exists()


def _link_torchs_libraries(build: Build, torch: Torch, links: Path) -> list[str]:
    """Gives a linker's names to NVIDIA's libraries that torch brought and the toolkit lacks. Returns their folders."""
    folders = set()
    for library in sorted(Path(torch.folder).parent.glob("nvidia/*/lib/lib*.so.*")):
        name = library.name.split(".so.")[0] + ".so"
        if not (any(build.toolkit.lib.glob(f"{name}*")) or (links / name).exists()):
            links.mkdir(exist_ok=True)
            (links / name).symlink_to(library)
            folders.add(str(library.parent))
    return sorted(folders)


def map_local_folders(build: Build, python: Interpreter) -> dict[str, str]:
    """Returns the folders of this machine that a wheel must not name, each with its stand-in. The longest is last."""
    project = build.project
    stand_ins = {str(project.root): ".", str(project.shared_cache): "cache", python.include: "python"}
    stand_ins |= dict.fromkeys(python.sites, "site-packages")
    if build.compilers.supplied_folder:
        stand_ins[build.compilers.supplied_folder] = "compiler"
    for each in (build, *build.needs):
        stand_ins[str(each.source)] = stand_ins[str(each.build_dir)] = each.recipe.name
    if not build.toolkit.root.is_relative_to("/usr"):
        stand_ins[str(build.toolkit.root)] = "cuda"
    stand_ins |= {os.path.realpath(path): stand_in for path, stand_in in stand_ins.items()}
    return {path: stand_ins[path] for path in sorted(stand_ins, key=len) if path != "/"}


def _wrap_compilers(build: Build, python: Interpreter) -> dict[str, str]:
    """__FILE__ is to name no folder of this machine. CXXFLAGS would replace setuptools' own flags, -O3 among them."""
    folder, compilers = build.python_dir / "bin", build.compilers
    stand_ins = map_local_folders(build, python)
    flags = [f"-ffile-prefix-map={path}={stand_in}" for path, stand_in in stand_ins.items() if "=" not in path]
    wrappers = {}
    for variable, name, program in (("CXX", "g++", compilers.cxx.path), ("CC", "gcc", compilers.cc)):
        if program and variable not in (build.recipe.env or {}):
            _write_wrapper(folder / name, program, *flags)
            wrappers[variable] = str(folder / name)
    if "CXX" in wrappers and compilers.host == compilers.cxx and not build.toolkit.own_compiler:
        wrappers["CUDAHOSTCXX"] = wrappers["NVCC_CCBIN"] = wrappers["CXX"]
    return wrappers
