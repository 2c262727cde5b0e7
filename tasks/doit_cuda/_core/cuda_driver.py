"""The driver and its GPUs, as CUDA sees them."""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from .cache import Cache
from .process import capture


class Driver(NamedTuple):
    #: The newest CUDA that the driver runs, such as 13000 for 13.0.
    cuda: int = 0
    #: The model of each GPU, and its compute capability, such as 90.
    gpus: tuple[tuple[str, int], ...] = ()
    #: Why there is no GPU.
    problem: str = ""

    @property
    def architectures(self) -> list[int]:
        return sorted({architecture for _, architecture in self.gpus})


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def is_stubs(folder: str) -> bool:
    """Tells whether a folder is a toolkit's stubs/, whose libcuda is only for linking."""
    return os.path.basename(folder.rstrip("/")) == "stubs"


def run_environment() -> dict[str, str]:
    """Returns our environment, less any stubs folder that would hide the real driver."""
    env = dict(os.environ)
    if "LD_LIBRARY_PATH" in env:
        env["LD_LIBRARY_PATH"] = ":".join(part for part in env["LD_LIBRARY_PATH"].split(":") if not is_stubs(part))
    return env


def ask() -> Driver:
    """Asks the driver in a process of its own, because a broken driver can hang or crash whoever loads it."""
    script = Path(__file__).with_name("query_libcuda.py")
    result = capture([sys.executable, "-I", "-S", script], env=run_environment())
    if result.code:
        return Driver(problem=f"the NVIDIA driver does not answer ({result.complaint})")
    return _from_json(json.loads(result.stdout))


def remembered(cache: Cache, *, again_if_empty: bool = False) -> Driver:
    """Asks the driver once for each boot and set of devices, because starting CUDA can take seconds.

    Pass `again_if_empty` before giving up on a GPU, as the driver may have come up since the last answer.
    """
    devices = sorted(name for name in os.listdir("/dev") if name.startswith(("nvidia", "dxg")))
    variables = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "SLURM_JOB_GPUS")]
    question = repr(("driver", os.uname().nodename, boot_id(), devices, variables))

    def is_doubtful(answer: Any) -> bool:
        return again_if_empty and not _from_json(answer).gpus

    return _from_json(cache.answer(question, lambda: (ask(), ["/etc/ld.so.cache"]), is_doubtful))


def _from_json(answer: Any) -> Driver:
    cuda, gpus, problem = answer
    return Driver(cuda, tuple(map(tuple, gpus)), problem)
