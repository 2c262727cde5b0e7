"""Where a CUDA toolkit might be, best place first. Choosing among them is a separate step."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

NAMING_VARIABLES = ("CUDACXX", "CUDA_HOME", "CUDA_PATH")
_NOT_TOOLKITS = {"PWD", "OLDPWD", "HOME", "_", "LS_COLORS", "PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX"}
_SYSTEM = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/opt/cuda-*",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/*",
    "/usr/lib/cuda",
    "/usr",
)
_INNER = re.compile(r"(/targets/[^/]+)?/(bin|include|lib|lib64)(/stubs|/[^/]+-linux-gnu)?/?$")


class Place(NamedTuple):
    path: str
    route: str


def _paths(variable: str) -> list[str]:
    value = os.environ.get(variable, "")
    if variable == "CUDACXX" and value and not os.path.exists(value):
        first = value.split()[0] if value.split() else ""
        return [shutil.which(first) or first]
    parts = re.split("[:;]", value[:65536])[:500]
    return [part for part in parts if 0 < len(part) < 4096 and (part[0] == "/" or variable in NAMING_VARIABLES)]


def _newest_first(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: ([int(number) for number in re.findall(r"\d+", path)], path), reverse=True)


def places(stores: Iterable[Path]) -> Iterator[Place]:
    for variable in (*NAMING_VARIABLES, "CONDA_PREFIX", "LD_LIBRARY_PATH", "PATH"):
        for path in _paths(variable):
            yield Place(path, variable)
    for folder in filter(None, sys.path):
        packages = glob.escape(os.path.join(folder, "nvidia"))
        for path in _newest_first(glob.glob(f"{packages}/cu[0-9]*")) + glob.glob(f"{packages}/cuda_runtime"):
            yield Place(path, "pip")
    for variable in sorted(os.environ.keys() - _NOT_TOOLKITS - set(NAMING_VARIABLES)):
        if not variable.startswith("DOIT_CUDA_"):
            for path in _paths(variable):
                yield Place(path, variable)
    for pattern in _SYSTEM:
        for path in _newest_first(glob.glob(pattern)):
            yield Place(path, "the system's folders")
    for store in stores:
        for marker in _newest_first(glob.glob(f"{glob.escape(str(store))}/*/.complete")):
            yield Place(os.path.dirname(marker), "the download cache")


def nvcc_in(place: Place) -> str | None:
    """The compiler that a path leads to. It may name nvcc, a toolkit, or a folder inside one."""
    path = place.path
    if os.path.isfile(path):
        named = place.route in ("CUDACXX", "the cuda setting") or os.path.basename(path) == "nvcc"
        candidates = [path] if named else []
    elif place.route == "PATH":
        candidates = [f"{path}/nvcc"]
    else:
        candidates = [f"{path}/bin/nvcc", f"{path}/nvcc", f"{_INNER.sub('', path)}/bin/nvcc"]
    # Resolved, because nvcc looks for its other parts beside the name that it was called by.
    return next((_resolve(name) for name in candidates if os.path.isfile(name) and os.access(name, os.X_OK)), None)


def _resolve(nvcc: str) -> str:
    real = os.path.realpath(nvcc)
    # ccache and its kin stand in for nvcc through a link, and go by that link's name.
    return real if "nvcc" in os.path.basename(real) else os.path.abspath(nvcc)


def runtimes_in(place: Place) -> list[str]:
    """The libcudart files that a place holds, each under its real name."""
    folder = glob.escape(place.path)
    patterns = ("", "/lib64", "/lib", "/targets/*/lib", "/lib/*-linux-gnu")
    found = (name for pattern in patterns for name in sorted(glob.glob(f"{folder}{pattern}/libcudart.so*")))
    return list(dict.fromkeys(os.path.realpath(name) for name in found if os.path.isfile(name)))
