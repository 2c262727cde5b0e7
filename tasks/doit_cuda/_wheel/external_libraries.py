"""The libraries that a wheel links but leaves out, because the driver, torch or a package of NVIDIA's brings them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .._build.dynamic_linking import Binary
from .._build.environment import python_tools
from .._build.plan import Build
from .binaries import find_binaries
from .wheel_file import read_tree

_TORCH_LIBRARY = re.compile(r"lib(torch|c10)\w*\.so")
# These are the starts of the libraries' names, after "lib".
_IN_TOOLKIT = (
    "cudart", "nvrtc", "cupti", "nvJitLink", "nvfatbin",
    "cublas", "cufft", "cufile", "curand", "cusolver", "cusparse", "npp", "nvjpeg",
)  # fmt: skip
_OUTSIDE_TOOLKIT = ("cudnn", "cusparseLt", "nccl", "nvshmem")
# The other packages are named as their libraries are.
_PACKAGE_NAMES = {"cudart": "cuda-runtime", "nvrtc": "cuda-nvrtc", "cupti": "cuda-cupti"}


class NvidiaPackage(NamedTuple):
    name: str
    #: The folder of its libraries, from site-packages.
    folder: str
    #: The extra of the cuda-toolkit package that installs this package, if there is such an extra.
    extra: str = ""


def links_torch(binaries: Iterable[Binary]) -> bool:
    return any(_TORCH_LIBRARY.match(library) for binary in binaries for library in binary.needs)


def find_nvidia_package(library: str, cuda_major: int) -> NvidiaPackage | None:
    """Returns the package on PyPI that holds a library such as libcublas.so.12."""
    starts = [start for start in (*_OUTSIDE_TOOLKIT, *_IN_TOOLKIT) if library.startswith(f"lib{start}")]
    if not starts:
        return None
    short_name = starts[0].lower()
    if starts[0] in _OUTSIDE_TOOLKIT:
        return NvidiaPackage(f"nvidia-{short_name}-cu{cuda_major}", f"nvidia/{short_name}/lib")
    name = _PACKAGE_NAMES.get(short_name, short_name)
    if cuda_major < 13:
        return NvidiaPackage(f"nvidia-{name}-cu{cuda_major}", f"nvidia/{name.replace('-', '_')}/lib", short_name)
    return NvidiaPackage(f"nvidia-{name}", f"nvidia/cu{cuda_major}/lib", short_name)


def locate_in_dependencies(build: Build, tree: Path, search_path: Iterable[str]) -> dict[str, str]:
    """Returns the libraries that the wheel's dependencies bring, each with its folder from site-packages."""
    wheel = read_tree(tree)
    requirements = wheel.requirements
    binaries = find_binaries(tree).values()
    torch = python_tools(build).torch if links_torch(binaries) else ""
    libraries = {library for binary in binaries for library in binary.needs}
    # A library that auditwheel has yet to pack may link torch or cuBLAS too, so every library at hand counts.
    libraries.update(path.name for folder in search_path for path in Path(folder).glob("*.so*"))
    folders = {}
    for library in sorted(libraries.difference(map(os.path.basename, wheel))):
        package = find_nvidia_package(library, build.toolkit.major)
        if _TORCH_LIBRARY.match(library) or (torch and Path(torch, "lib", library).exists()):
            folders[library] = "torch/lib"
        elif package:
            comes_with_torch = torch and (Path(torch).parent / package.folder / library).exists()
            if comes_with_torch or any(_installs_package(each, package) for each in requirements):
                folders[library] = package.folder
    return folders


def _installs_package(requirement: Requirement, package: NvidiaPackage) -> bool:
    name = canonicalize_name(requirement.name)
    if name == "cuda-toolkit" and package.extra:
        return package.extra in requirement.extras or "all" in requirement.extras
    return name == package.name
