"""`doit download`: fills package_dir with the tools, packages and sources for a machine with no network."""

from itertools import product
from pathlib import Path

from .._core.errors import Error, UsageError
from .._core.log import Log
from .._project.pyproject import Pyproject
from .._python.interpreter import carry_python, find_python
from .._python.package_set import PackageSet
from .._python.requirements import parse_requirements
from .._toolchain import supplied_compiler, toolkit_choice, toolkit_download
from .._toolchain.compiler_choice import CompilerChoice
from .._toolchain.supplied_compiler import GCC
from .packages import supply
from .plan import Build, Plan
from .sources import clone


def require_package_dir(plan: Plan) -> Path:
    project = plan.project
    if not project.settings.package_dir:
        raise UsageError("doit download needs a folder to fill.", "Run `doit download package_dir=FOLDER`.")
    if project.settings.offline:
        raise UsageError("doit download needs the network, which offline=true forbids.")
    return project.package_dir


def fill(plan: Plan) -> Path:
    """The builds that fetch_discovery.py names have carried their own fetches and Python packages by now."""
    folder = require_package_dir(plan)
    folder.mkdir(parents=True, exist_ok=True)
    _carry_toolkit(plan, folder)
    kinds_of_compiler = _carry_compiler(plan, folder)
    for build in map(plan.build, plan.recipes):
        log = Log(build.folder / "download.log", f"download:{build.name}")
        if build.recipe.packages and plan.own and build.name not in plan.own:
            log.say("saving this built-in recipe's packages too, as `doit checkup` builds it in any project")
        for name, has_sysroot in product(build.recipe.packages, kinds_of_compiler):
            supply.carry(name, build, folder, log, has_sysroot=has_sysroot)
        if build.recipe.url:
            clone.carry_archive(build, log)
    for requested in plan.project.settings.python or ():
        carry_python(plan.project, requested, folder)
    for name in plan.may_be_packages:
        _carry_dependencies(plan.build(name))
    return folder


def _carry_dependencies(build: Build) -> None:
    """`doit develop` installs what a package needs at run time, and `doit wheel` imports the package with that."""
    project, log = build.project, Log(build.folder / "download.log", f"download:{build.name}")
    texts = Pyproject(build.source_subdir).document.get("project", {}).get("dependencies", ())
    for requested in build.plan.pythons(build.name) if texts else ():
        python = find_python(project, requested)
        for each in parse_requirements(texts, f"{build.source_subdir}/pyproject.toml"):
            if each.name == "torch" or not python.needs(each):  # the build has chosen its torch
                continue
            try:
                PackageSet([str(each)]).carry(project, python.path, log)
            except Error:  # it may be another recipe's package, and no build needs it
                log.say(f"warning: {each.name} is not saved, as pip cannot download it; see {project.shown(log.path)}")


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
