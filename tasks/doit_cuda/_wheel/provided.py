"""The libraries that a wheel links but leaves out, because the driver or another wheel brings them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

DRIVER = ("libcuda.so*", "libnvidia-*")
_TORCH = re.compile(r"lib(torch|c10)\w*\.so")
# The start of a library's name: its wheel, as in nvidia-NAME-cu12, and the extra of cuda-toolkit that brings that.
_TOOLKIT = {
    "cudart": ("cuda-runtime", "cudart"),
    "nvrtc": ("cuda-nvrtc", "nvrtc"),
    "cupti": ("cuda-cupti", "cupti"),
    "nvJitLink": ("nvjitlink", "nvjitlink"),
    **{name: (name, name) for name in ("cublas", "cufft", "cufile", "curand", "cusolver", "cusparse")},
    **{name: (name, name) for name in ("npp", "nvfatbin", "nvjpeg")},
}
# These have a folder of their own for every CUDA version, and the version in their wheel's name.
_APART = ("cudnn", "cusparseLt", "nccl", "nvshmem")


def is_torchs(library: str) -> bool:
    return bool(_TORCH.match(library))


def nvidias(library: str, major: int) -> tuple[str, str, str] | None:
    """The wheel that holds a library, the extra of cuda-toolkit for it, and its folder among the packages."""
    for start in _APART:
        if library.startswith(f"lib{start}"):
            return f"nvidia-{start.lower()}-cu{major}", "", f"nvidia/{start.lower()}/lib"
    for start, (name, extra) in _TOOLKIT.items():
        if library.startswith(f"lib{start}") and major < 13:
            return f"nvidia-{name}-cu{major}", extra, f"nvidia/{name.replace('-', '_')}/lib"
        if library.startswith(f"lib{start}"):
            return f"nvidia-{name}", extra, f"nvidia/cu{major}/lib"
    return None


def folders(libraries: Iterable[str], requires: Collection[Requirement], major: int, torch: str) -> dict[str, str]:
    """For each library that a dependency brings, its folder among the packages. `torch` is that of the one linked."""
    declared = {canonicalize_name(each.name) for each in requires}
    extras = {extra for each in requires if canonicalize_name(each.name) == "cuda-toolkit" for extra in each.extras}
    found = {}
    for library in libraries:
        if is_torchs(library) or (torch and Path(torch, "lib", library).exists()):
            found[library] = "torch/lib"
        elif known := nvidias(library, major):
            wheel, extra, folder = known
            comes_with_torch = torch and Path(torch).parent.joinpath(folder, library).exists()
            if wheel in declared or (extra and {extra, "all"} & extras) or comes_with_torch:
                found[library] = folder
    return found
