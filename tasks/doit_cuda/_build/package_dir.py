"""`doit download`: fills package_dir with the tools, packages and sources for a machine with no network."""

import re
from itertools import product
from pathlib import Path

from .._core import console
from .._core.errors import UsageError
from .._core.log import Log
from .._toolchain import supplied_compiler, toolkit_choice, toolkit_download
from .._toolchain.compiler_choice import CompilerChoice
from .._toolchain.supplied_compiler import GCC
from .builders import cmake_fetch_content
from .packages import supply
from .plan import Build, Plan
from .sources import clone

_FETCH_CONTENT = re.compile(rb"FetchContent_|CPM(Add|Find)Package", re.I)


def _require_package_dir(plan: Plan) -> Path:
    project = plan.project
    if not project.settings.package_dir:
        raise UsageError("doit download needs a folder to fill.", "Run `doit download package_dir=FOLDER`.")
    if project.settings.offline:
        raise UsageError("doit download needs the network, which offline=true forbids.")
    return project.root / project.settings.package_dir


def builds_that_may_be_cmake(plan: Plan) -> list[Build]:
    _require_package_dir(plan)
    builds = map(plan.build, plan.own)
    return [build for build in builds if build.recipe.system in (None, "cmake") and not build.recipe.commands]


def builds_with_fetch_content(plan: Plan) -> list[Build]:
    """Their downloads show only when CMake runs. The sources must be there already."""

    def uses_fetch_content(build: Build) -> bool:
        names = (name for name in build.listing(build.source) if name.endswith(("CMakeLists.txt", ".cmake")))
        scripts = filter(Path.is_file, (build.source / name for name in names))
        return any(_FETCH_CONTENT.search(script.read_bytes()) for script in scripts)

    return list(filter(uses_fetch_content, builds_that_may_be_cmake(plan)))


def fill(plan: Plan) -> Path:
    folder = _require_package_dir(plan)
    folder.mkdir(parents=True, exist_ok=True)
    _carry_toolkit(plan, folder)
    kinds_of_compiler = _carry_compiler(plan, folder)
    for build in map(plan.build, plan.recipes):
        log = Log(build.folder / "download.log", f"download:{build.name}")
        for name, has_sysroot in product(build.recipe.packages, kinds_of_compiler):
            supply.carry(name, build, folder, log, has_sysroot=has_sysroot)
        if build.recipe.url:
            clone.carry_archive(build, folder, log)
    for build in builds_with_fetch_content(plan):
        if names := cmake_fetch_content.carry(build):
            console.say(f"   download:{build.name}: took {', '.join(names)} from FetchContent")
    return folder


def _carry_toolkit(plan: Plan, folder: Path) -> None:
    """Takes the toolkit that the lock names, or the version that was asked for."""
    project, requested = plan.project, plan.requested_cuda
    if project.lock.in_force:
        entry = toolkit_choice.lock(project, requested)
    elif toolkit_choice.is_version(requested):
        entry = toolkit_download.solve(project, requested)
    else:
        return
    if entry.archives:
        toolkit_download.CUDA.carry(project, entry, folder)


def _carry_compiler(plan: Plan, folder: Path) -> list[bool]:
    """Returns, for each compiler that the other machine may take, whether it has a C library of its own."""
    project, toolkit = plan.project, plan.toolkit(plan.requested_cuda, download=True)
    if project.lock.in_force:
        entry = CompilerChoice(project, toolkit, download=True).lock()
        if entry.archives:
            GCC.carry(project, entry, folder)
        return [False]
    if project.settings.compiler == "system":
        return [plan.compilers(toolkit, portable=False).cxx.has_sysroot]
    GCC.carry(project, GCC.solve(project, supplied_compiler.choose_version(toolkit)), folder)
    return [True] if project.settings.compiler == "supplied" else [False, True]
