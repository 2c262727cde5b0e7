"""A Python to build for: the running one, one that the user names, or one of a version, found or downloaded."""

from __future__ import annotations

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

from .. import _lazy
from .._core.errors import Error, UsageError
from .._core.process import capture
from .._project.project import Project
from .._toolchain import store
from .running import PYTHON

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
    #: Where pip installs.
    site: str
    #: Where it finds packages.
    sites: list[str]

    @property
    def release(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def has_headers(self) -> bool:
        return os.path.isfile(f"{self.include}/Python.h")

    def distribution(self, name: str) -> Distribution | None:
        return next(iter(Distribution.discover(name=name, path=self.sites)), None)

    def package(self, name: str) -> str | None:
        """The folder that `import name` would take."""
        return next((f"{site}/{name}" for site in self.sites if os.path.isfile(f"{site}/{name}/__init__.py")), None)


def is_version(requested: str) -> bool:
    return bool(re.fullmatch(r"3\.\d+", requested))


def ask(path: str | Path) -> Interpreter:
    result = capture([path, "-c", _QUERY])
    try:
        return Interpreter(str(path), *json.loads(result.text.splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        raise Error(f"{path} is not a Python that runs: {result.complaint}.", "Name another with python=.") from None


def _candidates(project: Project, version: str) -> Iterator[str]:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        yield PYTHON
    if prefix := store.find(project, "pythons", f"python-{version}-*"):
        yield f"{prefix}/bin/python{version}"
    yield from (f"{folder}/python{version}" for folder in os.get_exec_path() if not folder.endswith("/shims"))
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    yield from sorted(glob.glob(f"{glob.escape(pyenv)}/versions/{version}.*/bin/python{version}"), reverse=True)


def _download(project: Project, version: str) -> Path:
    try:
        archives = _lazy.conda.solve(project, [f"python {version}.* *_cpython" if int(version[2:]) < 13 else
                                               f"python {version}.* *_cp{version.replace('.', '')}"])  # fmt: skip
        return store.unpack(project, "pythons", f"python-{version}", archives, f"Python {version}", lambda _: None)
    except Error as error:
        raise Error(
            f"no Python {version} with its headers was found, and downloading one failed: {error}",
            "Name an interpreter with python=PATH.",
        ) from None


def find(project: Project, requested: str) -> Interpreter:
    """`requested` is a value of the python setting, or ""."""
    if not requested:
        return ask(PYTHON)
    if not is_version(requested):
        if not (path := shutil.which(project.root / requested if "/" in requested else requested)):
            raise UsageError(f"python={requested} is neither a version such as 3.12 nor a program.")
        return ask(os.path.abspath(path))
    for path in _candidates(project, requested):
        if os.access(path, os.X_OK) and (found := ask(path)).has_headers and found.release == requested:
            return found
    return ask(_download(project, requested) / f"bin/python{requested}")
