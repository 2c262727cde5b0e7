"""Chooses the torch that a recipe is built against. It must be for the toolkit's major version."""

from collections.abc import Mapping

from packaging.requirements import Requirement

from .._core.credentials import redact
from .._core.errors import Error
from .._core.log import Log
from .._project import lockfile
from .._project.project import Project
from .._project.recipe import Recipe
from .._store.programs import running_python
from .._toolchain.toolkit import Toolkit
from . import build_packages, venvs
from .installed_torch import Torch, examine_torch, find_own_torch
from .interpreter import Interpreter
from .package_set import PackageSet
from .requirements import parse_requirements


def _read_recipes_choice(recipe: Recipe, cuda_major: int) -> tuple[Requirement | None, str]:
    """Returns the torch that the recipe names for this CUDA version, if any, and the index to take it from."""
    choice = recipe.torch.get(f"cu{cuda_major}") if isinstance(recipe.torch, Mapping) else recipe.torch
    if not choice:
        return None, ""
    if isinstance(choice, str):
        choice = {"index" if "://" in choice else "version": choice}
    version = choice.get("version", "")
    text = f"torch=={version}" if version[:1].isdigit() else f"torch{version}"
    return parse_requirements([text], f"recipe {recipe.name}: torch")[0], choice.get("index", "")


def _find_torch(project: Project, python: Interpreter) -> Torch | None:
    folder = python.find_package("torch")
    return examine_torch(project.cache, python.path, folder) if folder else None


def _pin_to_own_torch(project: Project, declared: Requirement, cuda_major: int) -> Requirement:
    """The wheels for several Pythons are to be for the same torch."""
    own = find_own_torch(project.cache)
    if own and own.cuda_major == cuda_major and own.version in declared.specifier:
        return Requirement(f"torch=={own.version.partition('+')[0]}")
    return declared


def choose_torch(
    project: Project, recipe: Recipe, toolkit: Toolkit, python: Interpreter, declared: Requirement, log: Log
) -> tuple[Interpreter, Torch]:
    """Returns `python` with its torch if that fits, or else a private environment with nothing but a torch."""
    named, index = _read_recipes_choice(recipe, toolkit.major)
    wanted = named or declared

    def find_fitting(requirement: Requirement) -> Torch | None:
        torch = _find_torch(project, python) if python.has(requirement) else None
        # The version that the recipe names may be installed, and yet be the build for another CUDA or another index.
        is_other_build = named and torch and torch.cuda_major != toolkit.major and (index or torch.cuda)
        return None if is_other_build else torch

    def resolve() -> lockfile.Entry:
        installed = python.find_distribution("torch") if find_fitting(wanted) else None
        if installed:
            return lockfile.Entry(version=installed.version.partition("+")[0])
        (archive,) = PackageSet([str(to_install)], index).resolve(project, python.path, log, "--no-deps")
        return lockfile.Entry(version=archive.version)

    to_install = wanted
    if not named and python.path != running_python():
        to_install = _pin_to_own_torch(project, declared, toolkit.major)
    if build_packages.is_locked(project, recipe.name):
        key = lockfile.python_key(recipe.name, redact(str(wanted)), f"CUDA {toolkit.major}")
        wanted = to_install = Requirement(f"torch=={project.lock.get_or_add('python', key, resolve).version}")
    elif project.lock.in_force:
        log.say(f"warning: {lockfile.NAME} does not name torch; run `doit lock`")
    torch = find_fitting(wanted)
    if torch and project.downloading:
        fact = f"torch {torch.version} comes from this Python, so it is not saved in package_dir"
        log.say(f"note: {fact}; install it on the other machine too")
    if not torch:
        packages = PackageSet([str(to_install)], index)
        if project.downloading:
            packages.carry(project, python.path, log)
        python = venvs.create_shared(project, python, packages, log, sees_base=False)
        torch = _find_torch(project, python)
    if not torch or torch.problem:
        raise Error(f"recipe {recipe.name} needs torch, which does not import: {torch and torch.problem}")
    if torch.cuda_major not in (None, toolkit.major):
        raise Error(
            f"recipe {recipe.name}: torch {torch.version} is built for CUDA {torch.cuda}, "
            f"but the toolkit is CUDA {toolkit.release}.",
            f"Name a torch for CUDA {toolkit.major} in the recipe, as in "
            f'torch = {{ cu{toolkit.major} = "VERSION or INDEX" }}, or run again with cuda={torch.cuda_major}.',
        )
    return python, torch
