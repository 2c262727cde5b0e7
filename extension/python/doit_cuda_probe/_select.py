"""Picks the binaries for one CUDA version: cu12/ or cu13/. doit-cuda puts this file in each wheel that has both."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

_PACKAGE = __name__.rpartition(".")[0]
VARIABLE = f"{_PACKAGE.partition('.')[0].upper()}_CUDA"
# CUDA 13 builds nothing for a GPU before Turing.
_OLDEST_GPUS = {13: 75}


def _driver_major() -> int | None:
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if status else version.value // 1000


def _list_gpus() -> list[int]:
    """Returns each GPU's architecture, such as 70. We ask NVML, as to start CUDA would break it in a later fork."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    count, gpu, major, minor = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    architectures = []
    for index in range(count.value):
        error = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu))
        if not (error or nvml.nvmlDeviceGetCudaComputeCapability(gpu, ctypes.byref(major), ctypes.byref(minor))):
            architectures.append(major.value * 10 + minor.value)
    nvml.nvmlShutdown()
    return architectures


def choose(
    variables: Sequence[str] = (VARIABLE,),
    lacking: Collection[int] = (),
    gpus: Mapping[int, Sequence[tuple[int, int]]] = {},
    needs_torch: bool = False,
    torches: Mapping[int, str] = {},
) -> int:
    """`lacking` are the versions whose libraries pip has not installed.

    `gpus` has the ranges of GPUs that a version has code for, and `torches` the release of torch that it needs.
    """
    packed = sorted(int(folder.name[2:]) for folder in Path(__file__).parent.glob("cu[0-9][0-9]"))
    if not packed:
        raise ImportError(f"{_PACKAGE} has no binaries here; install the wheel that `doit wheel` builds.")
    torch = sys.modules.get("torch")
    torch_version = str(getattr(torch, "__version__", ""))
    torch_cuda = int((getattr(getattr(torch, "version", None), "cuda", None) or "0").split(".")[0])
    loadable = [major for major in packed if major not in torches or torch_version.startswith(f"{torches[major]}.")]
    major = _read_wish(variables, packed)
    if not major and needs_torch and torch_cuda in packed:
        major = torch_cuda
    major = major or _choose_for_machine(loadable or packed, lacking, gpus, torch_cuda)
    if major not in loadable:
        built_for = ", and ".join(f"torch {release} with CUDA {each}" for each, release in sorted(torches.items()))
        raise ImportError(
            f"the CUDA {major} build of {_PACKAGE} does not run with torch {torch_version}. "
            f"This wheel was built for {built_for}; install such a torch, or build the wheel against yours."
        )
    return major


def _read_wish(variables: Sequence[str], packed: Sequence[int]) -> int | None:
    for variable in filter(os.environ.get, variables):
        wish = os.environ[variable]
        if wish.removeprefix("cu") not in map(str, packed):
            raise ImportError(f"{variable}={wish}, but this wheel holds only CUDA {' and '.join(map(str, packed))}.")
        return int(wish.removeprefix("cu"))
    return None


def _choose_for_machine(
    majors: Sequence[int], lacking: Collection[int], gpus: Mapping[int, Sequence[tuple[int, int]]], torch_cuda: int
) -> int:
    driver = _driver_major()
    # With a driver too old for any of them, the CPU path still works and the GPU path says why it cannot.
    runnable = [major for major in majors if driver is None or major <= driver or major == torch_cuda] or majors[:1]
    present = _list_gpus() if len(runnable) > 1 else []

    def count_gpus_served(major: int) -> int:
        ranges = gpus.get(major, [(_OLDEST_GPUS.get(major, 0), sys.maxsize)])
        return sum(any(oldest <= gpu <= newest for oldest, newest in ranges) for gpu in present)

    return max(runnable, key=lambda major: (count_gpus_served(major), major == torch_cuda, major not in lacking, major))
