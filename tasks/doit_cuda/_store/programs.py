"""Finds the Python that runs doit, and the programs that pip installed along with doit-cuda."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from .._core.errors import Error


@cache
def running_python() -> str:
    """`doit` and `python -m doit` may start Python as python3.11 and as python, and that must rebuild nothing."""
    for name in ("python", "python3"):
        path = os.path.join(os.path.dirname(sys.executable), name)
        if os.path.realpath(path) == os.path.realpath(sys.executable):
            return path
    return sys.executable


@cache
def find(name: str) -> str:
    """Returns the path of cmake, ninja, meson or patchelf. To import their packages takes longer than an idle run."""
    if name == "cmake":
        folders = [f"{package}/data/bin" for package in _package_folders("cmake")]
    else:
        # These wheels put their program among the scripts, of a prefix or of `pip install --target`.
        prefixes = [prefix for package in _package_folders("ninja") for prefix in Path(package).parents[:4]]
        folders = [*(f"{prefix}/bin" for prefix in prefixes), os.path.dirname(sys.executable)]
    path = shutil.which(name, path=":".join([*folders, *os.get_exec_path()]))
    if not path:
        raise Error(f"{name} was not found.", f"Run `pip install {name}`.")
    return os.path.abspath(path)


def _package_folders(name: str) -> list[str]:
    spec = find_spec(name)
    return list(spec.submodule_search_locations or ()) if spec else []
