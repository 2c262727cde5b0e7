"""Finds the Python to build for: the running one, one that the user names, or one of a given version."""

import glob
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from .._core.errors import Error, UsageError
from .._core.process import capture
from .._project.project import Project
from .._store.conda_tool import CondaTool
from .._store.programs import running_python

_QUERY = """
import sys
sys.path[:] = filter(None, sys.path)
import json, os, sysconfig
base = (sysconfig.get_path("stdlib"), os.path.join(sysconfig.get_path("stdlib"), "lib-dynload"))
sites = [each for each in sys.path if os.path.isdir(each) and each not in base]
version = "%d.%d.%d" % sys.version_info[:3]
print(json.dumps([version, sysconfig.get_path("include"), sysconfig.get_path("platlib"), sites]))
"""


class Interpreter(NamedTuple):
    path: str
    version: str
    include: str
    #: The folder into which pip installs.
    site: str
    #: The folders in which it finds packages.
    sites: list[str]

    @property
    def release(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def has_headers(self) -> bool:
        return os.path.isfile(f"{self.include}/Python.h")

    def find_distribution(self, name: str) -> Distribution | None:
        return next(iter(Distribution.discover(name=name, path=self.sites)), None)

    def find_package(self, name: str) -> str | None:
        """Returns the folder that `import name` would take."""
        return next((f"{site}/{name}" for site in self.sites if os.path.isfile(f"{site}/{name}/__init__.py")), None)

    def needs(self, requirement: Requirement, extra: str = "") -> bool:
        """Whether the requirement's marker, such as python_version < "3.11", holds for this Python."""
        facts = {"python_version": self.release, "python_full_version": self.version, "extra": extra}
        return not requirement.marker or requirement.marker.evaluate(facts)

    def has(self, requirement: Requirement) -> bool:
        installed = self.find_distribution(requirement.name)
        return bool(installed and requirement.specifier.contains(installed.version, prereleases=True))


def examine_python(path: str | Path) -> Interpreter:
    result = capture([path, "-c", _QUERY])
    try:
        return Interpreter(str(path), *json.loads(result.text.splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        raise Error(f"{path} is not a Python that runs: {result.complaint}.", "Name another with python=.") from None


def _list_specs(release: str) -> list[str]:
    major, minor = release.split(".")
    build = "cpython" if int(minor) < 13 else f"cp{major}{minor}"  # in either case, not the free-threaded build
    return [f"python {release}.* *_{build}"]


_CONDA_PYTHON = CondaTool("pythons", "python", 2, "Python {version}", _list_specs)


def _list_candidates(project: Project, release: str) -> Iterator[str]:
    if release == f"{sys.version_info.major}.{sys.version_info.minor}":
        yield running_python()
    if folder := _CONDA_PYTHON.find(project, release):
        yield f"{folder}/bin/python{release}"
    yield from (f"{folder}/python{release}" for folder in os.get_exec_path() if not folder.endswith("/shims"))
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    yield from sorted(glob.glob(f"{glob.escape(pyenv)}/versions/{release}.*/bin/python{release}"), reverse=True)


def carry_python(project: Project, requested: str, package_dir: Path) -> None:
    """Puts the archives of a version into package_dir, unless the running Python serves for it."""
    if re.fullmatch(r"3\.\d+", requested) and find_python(project, requested).path != running_python():
        _CONDA_PYTHON.carry(project, _CONDA_PYTHON.solve(project, requested), package_dir)


def find_python(project: Project, requested: str) -> Interpreter:
    """`requested` is a value of the python setting, or "". A version that the machine lacks is downloaded."""
    if not requested:
        return examine_python(running_python())
    if not re.fullmatch(r"3\.\d+", requested):
        program = shutil.which(project.root / requested if "/" in requested else requested)
        if not program:
            raise UsageError(f"python={requested} is neither a version such as 3.12 nor a program.")
        return examine_python(os.path.abspath(program))
    for path in _list_candidates(project, requested):
        if os.access(path, os.X_OK):
            python = examine_python(path)
            if python.has_headers and python.release == requested:
                return python
    try:
        folder = _CONDA_PYTHON.install(project, requested)
    except Error as error:
        problem = f"no Python {requested} with its headers was found, and downloading one failed: {error.args[0]}"
        raise Error(problem, "Name an interpreter with python=PATH.") from None
    return examine_python(folder / f"bin/python{requested}")
