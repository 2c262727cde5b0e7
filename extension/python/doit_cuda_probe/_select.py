"""Picks the binaries for one CUDA version: cu12/ or cu13/. doit-cuda puts this file in each wheel that has both."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

_PACKAGE = __name__.rpartition(".")[0]
VARIABLE = f"{_PACKAGE.partition('.')[0].upper()}_CUDA"


def _driver_major() -> int | None:
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return None if status else version.value // 1000


def choose(variables: Sequence[str] = (VARIABLE,), lacking: Collection[int] = ()) -> int:
    """`lacking` are the versions whose libraries pip has not installed."""
    packed = sorted(int(folder.name[2:]) for folder in Path(__file__).parent.glob("cu[0-9][0-9]"))
    if not packed:
        raise ImportError(f"{_PACKAGE} has no binaries here; install the wheel that `doit wheel` builds.")
    for variable in filter(os.environ.get, variables):
        wish = os.environ[variable]
        if wish.removeprefix("cu") not in map(str, packed):
            raise ImportError(f"{variable}={wish}, but this wheel holds only CUDA {' and '.join(map(str, packed))}.")
        return int(wish.removeprefix("cu"))
    loaded = getattr(getattr(sys.modules.get("torch"), "version", None), "cuda", None)
    if loaded and (major := int(loaded.split(".")[0])) in packed:
        return major
    driver = _driver_major()
    # With a driver too old for any of them, the CPU path still works and the GPU path says why it cannot.
    runnable = [major for major in packed if driver is None or major <= driver] or packed[:1]
    return max(runnable, key=lambda major: (major not in lacking, major))
