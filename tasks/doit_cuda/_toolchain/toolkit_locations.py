"""Lists where a CUDA toolkit might be, the best location first."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._project.project import Project
from .._store.folders import find_shared

#: These variables are meant to name a toolkit, so a wrong value is worth reporting.
TOOLKIT_VARIABLES = ("CUDACXX", "CUDA_HOME", "CUDA_PATH")
BY_SETTING = "the cuda setting"
_FIRST_VARIABLES = (*TOOLKIT_VARIABLES, "CONDA_PREFIX", "LD_LIBRARY_PATH", "PATH")
_IGNORED_VARIABLES = ("PWD", "OLDPWD", "HOME", "_", "LS_COLORS")
_SYSTEM_FOLDERS = (
    *("/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/opt/cuda-*", "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/*"),
    *("/usr/lib/cuda", "/usr"),
)
_SUBFOLDER = r"(/targets/[^/]+)?/(bin|include|lib|lib64)(/stubs|/[^/]+-linux-gnu)?/?$"


class Location(NamedTuple):
    #: nvcc, a toolkit's folder, or a folder inside a toolkit.
    path: str
    #: What led to the path, such as the name of a variable.
    route: str


def list_locations(project: Project) -> Iterator[Location]:
    for variable in _FIRST_VARIABLES:
        yield from _in_variable(variable)
    for folder in filter(None, sys.path):
        nvidia = glob.escape(os.path.join(folder, "nvidia"))
        for path in _newest_first(glob.glob(f"{nvidia}/cu[0-9]*")) + glob.glob(f"{nvidia}/cuda_runtime"):
            yield Location(path, "pip")
    for variable in sorted(os.environ.keys() - {*_FIRST_VARIABLES, *_IGNORED_VARIABLES}):
        if not variable.startswith("DOIT_CUDA_"):
            yield from _in_variable(variable)
    for pattern in _SYSTEM_FOLDERS:
        for path in _newest_first(glob.glob(pattern)):
            yield Location(path, "the system's folders")
    for path in _newest_first(map(str, find_shared(project, "toolkits", "*"))):
        yield Location(path, "the download cache")


def _in_variable(variable: str) -> list[Location]:
    value = os.environ.get(variable, "")
    if variable == "CUDACXX" and value.strip() and not os.path.exists(value):  # a program's name, with options
        program = value.split()[0]
        return [Location(shutil.which(program) or program, variable)]
    # Any variable is looked at, so its value may be huge and no path at all.
    parts = [part for part in re.split("[:;]", value[:65536])[:500] if 0 < len(part) < 4096]
    return [Location(part, variable) for part in parts if os.path.isabs(part) or variable in TOOLKIT_VARIABLES]


def _newest_first(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: ([int(number) for number in re.findall(r"\d+", path)], path), reverse=True)


def find_runtimes(location: Location) -> list[str]:
    """Returns the libcudart files in a location, each under its real name."""
    folder = glob.escape(location.path)
    subfolders = ("", "/lib64", "/lib", "/targets/*/lib", "/lib/*-linux-gnu")
    paths = (path for subfolder in subfolders for path in sorted(glob.glob(f"{folder}{subfolder}/libcudart.so*")))
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.isfile(path)))


def find_nvcc(location: Location) -> str | None:
    path = location.path
    if os.path.isfile(path):
        is_nvcc = location.route in ("CUDACXX", BY_SETTING) or os.path.basename(path) == "nvcc"
        candidates = [path] if is_nvcc else []
    elif location.route == "PATH":
        candidates = [f"{path}/nvcc"]
    else:
        candidates = [f"{path}/bin/nvcc", f"{path}/nvcc", f"{re.sub(_SUBFOLDER, '', path)}/bin/nvcc"]
    for nvcc in candidates:
        if os.path.isfile(nvcc) and os.access(nvcc, os.X_OK):
            # nvcc looks for its other parts beside the name that it was called by, so a link is followed.
            # But ccache and its kin stand in for nvcc through a link, and go by that link's name.
            real = os.path.realpath(nvcc)
            return real if "nvcc" in os.path.basename(real) else os.path.abspath(nvcc)
    return None
