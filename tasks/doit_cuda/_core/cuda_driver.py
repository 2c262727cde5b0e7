"""The driver and its GPUs, as CUDA sees them. Run as a script, it asks libcuda and prints JSON.

A process of its own, because a broken driver can hang or crash whoever loads it.
"""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .cache import Cache


class Driver(NamedTuple):
    cuda: int = 0  # the newest CUDA that it runs: 13000 for 13.0
    gpus: tuple[tuple[str, int], ...] = ()  # model, and architecture such as 90
    problem: str = ""

    @property
    def architectures(self) -> list[int]:
        return sorted({architecture for _, architecture in self.gpus})


def boot_id() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return ""


def is_stubs(folder: str) -> bool:
    return os.path.basename(folder.rstrip("/")) == "stubs"


def run_environment() -> dict[str, str]:
    """Our environment, less any stubs folder that would hide the real driver."""
    env = dict(os.environ)
    if "LD_LIBRARY_PATH" in env:
        env["LD_LIBRARY_PATH"] = ":".join(part for part in env["LD_LIBRARY_PATH"].split(":") if not is_stubs(part))
    return env


def ask() -> Driver:
    from .process import capture

    result = capture([sys.executable, "-I", "-S", __file__], env=run_environment())
    if result.code:
        return Driver(problem=f"the NVIDIA driver does not answer ({result.complaint})")
    return _decode(json.loads(result.stdout))


def remembered(cache: Cache, *, again_if_empty: bool = False) -> Driver:
    """`ask`, once for each boot and set of devices: starting CUDA takes up to seconds.

    Before giving up on a GPU, ask again: the driver may have come up since.
    """
    devices = sorted(name for name in os.listdir("/dev") if name.startswith(("nvidia", "dxg")))
    variables = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "SLURM_JOB_GPUS")]
    question = repr(("driver", os.uname().nodename, boot_id(), devices, variables))

    def doubtful(answer: Any) -> bool:
        return again_if_empty and not _decode(answer).gpus

    return _decode(cache.answer(question, lambda: (list(ask()), ["/etc/ld.so.cache"]), doubtful))


def _decode(answer: Any) -> Driver:
    return Driver(answer[0], tuple(map(tuple, answer[1])), answer[2])


def _query() -> Driver:
    import ctypes

    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Driver(problem="no NVIDIA driver is installed (libcuda.so.1 was not found)")
    version, count, major, minor = (ctypes.c_int() for _ in range(4))
    cuda.cuDriverGetVersion(ctypes.byref(version))
    if status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        problem = "the NVIDIA driver sees no GPU" if status == 100 else f"the NVIDIA driver gives CUDA error {status}"
        return Driver(version.value, (), problem)
    gpus = []
    for index in range(count.value):
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), index)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, index)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, index)
        gpus.append((name.value.decode(errors="replace"), major.value * 10 + minor.value))
    return Driver(version.value, tuple(gpus), "" if gpus else "the NVIDIA driver sees no GPU")


if __name__ == "__main__":
    print(json.dumps(_query()))
