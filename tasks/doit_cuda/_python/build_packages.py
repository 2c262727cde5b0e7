"""Gives a recipe's Python the packages that its build requires: as the lock names them, or else whatever fits."""

import re
from collections.abc import Sequence

from packaging.requirements import Requirement

from .._core.log import Log
from .._project import lockfile
from .._project.project import Project
from . import venvs
from .interpreter import Interpreter
from .package_set import PackageSet
from .requirements import without_marker

# A package that requires torch must not bring a second one, in front of the one that was chosen.
_PART_OF_TORCH = re.compile(r"torch|triton|nvidia-.*")


def is_locked(project: Project, recipe: str) -> bool:
    """A lock that was made before the recipe had Python packages, or by an earlier release, says nothing of them."""
    return project.lock.may_grow or bool(project.lock.list_tables_of(recipe, ["python"]))


def supply(
    project: Project, recipe: str, python: Interpreter, required: Sequence[Requirement], log: Log
) -> Interpreter:
    required = [each for each in required if python.needs(each)]
    by_address = [each for each in required if each.url]
    packages = PackageSet(sorted({without_marker(each) for each in required if not each.url}))
    if by_address and (project.lock.in_force or project.downloading):
        names = ", ".join(each.name for each in by_address)
        log.say(f"warning: {names} is required by URL, so it is neither locked nor saved in package_dir")
    if packages.requirements and is_locked(project, recipe):
        packages = packages._replace(archives=_lock(project, recipe, python, packages, log).archives)
    elif packages.requirements and project.lock.in_force:
        log.say(f"warning: {lockfile.NAME} does not name {packages}; run `doit lock`")
    if packages.requirements and project.downloading:
        packages.carry(project, python.path, log)
    if not packages.archives:
        return venvs.add_missing(project, python, required, log)
    locked = venvs.create_shared(project, python, packages, log, sees_base=True)
    return venvs.add_missing(project, locked, by_address, log)


def _lock(project: Project, recipe: str, python: Interpreter, packages: PackageSet, log: Log) -> lockfile.Entry:
    def resolve() -> lockfile.Entry:
        archives = packages.resolve(project, python.path, log)
        if python.find_package("torch") and any(each.name == "torch" for each in archives):
            archives = [each for each in archives if not _PART_OF_TORCH.fullmatch(each.name)]
        if sources := ", ".join(each.name for each in archives if not each.file.endswith(".whl")):
            fact = f"{sources} has no wheel"
            log.say(f"warning: {fact}, and its build requirements are neither locked nor saved in package_dir")
        return lockfile.Entry(archives=archives)

    key = lockfile.python_key(recipe, str(packages), f"Python {python.release}")
    return project.lock.get_or_add("python", key, resolve)
