"""What the tools print when a build fails for a known cause, and the fix. The first row that matches wins."""

import re
from typing import NamedTuple


class Diagnosis(NamedTuple):
    pattern: str
    #: The advice may name the pattern's groups, as in \1.
    advice: str
    #: The cause is the machine's state, and not the project or the tools.
    is_temporary: bool = False


def _missing_library(name: str, package: str) -> Diagnosis:
    """Matches what CMake, the compiler and the linker each say when one of NVIDIA's libraries is missing."""
    return Diagnosis(
        rf"CUDA::{name}\w*\s+but the target was not found|\b{name}\w*\.h(pp)?: No such file|cannot find -l{name}"
        rf"|CUDA_{name}\w*_LIBRARY \(ADVANCED\)",
        f'This toolkit lacks {name}: add packages = ["conda:{package}"] to the recipe.',
    )


FULL_DISK = Diagnosis(
    r"No space left on device|Disk quota exceeded",
    "The disk is full: free some space here and in the temporary folder, or name another with TMPDIR.",
    is_temporary=True,
)
NEW_GLIBC = Diagnosis(
    r"mathcalls[\w-]*\.h\(\d+\): error: exception specification",
    "This toolkit does not compile against this system's C library (glibc): run again with compiler=supplied.",
)
_TABLE = (
    FULL_DISK,
    Diagnosis(
        r"Could\s+not\s+open\s+output\s+file\s+\S*tmpxft|Cannot create temporary file",
        "The temporary folder is missing, read-only or full: name another with TMPDIR.",
        is_temporary=True,
    ),
    Diagnosis(
        r"Killed signal terminated program|died due to signal 9|^Killed$|virtual memory exhausted",
        "The compiler was killed, which as a rule means that it ran out of memory: run again with a lower jobs=.",
        is_temporary=True,
    ),
    Diagnosis(
        r"ccache: error: .*(Read-only file system|Permission denied)",
        "ccache cannot write to its folder: name another with CCACHE_DIR, or set CCACHE_DISABLE=1.",
        is_temporary=True,
    ),
    NEW_GLIBC,
    Diagnosis(
        r"unsupported (GNU|clang) version",
        "The project chose a compiler that is too new for this toolkit: correct it with a define or a patch.",
    ),
    Diagnosis(
        r"Unsupported gpu architecture '(?:compute|sm)_([1-6]\d|7[02])'",
        r"The project asks for sm_\1, which this toolkit dropped: change that in defines, or take an older cuda=.",
    ),
    Diagnosis(
        r"Unsupported gpu architecture '(?:compute|sm)_(\w+)'",
        r"The project asks for sm_\1, which this toolkit lacks: change that in defines, or take another cuda=.",
    ),
    Diagnosis(
        r"CUDA::nvToolsExt\s+but the target was not found|cannot find -lnvToolsExt|\bnvToolsExt\.h: No such file",
        "CUDA 12.9 dropped nvToolsExt: patch it to CUDA::nvtx3 and <nvtx3/nvToolsExt.h>, or take cuda=12.8.",
    ),
    *(
        _missing_library(name, f"lib{name}-dev")
        for name in ("cublas", "cufft", "curand", "cusolver", "cusparse", "cufile")
    ),
    *(_missing_library(name, f"lib{name.lower()}-dev") for name in ("npp", "nvjpeg", "nvJitLink")),
    *(_missing_library(name, f"cuda-{name}-dev") for name in ("nvrtc", "cupti")),
    *(_missing_library(name, "cuda-nvml-dev") for name in ("nvml", "nvidia-ml")),
    *(_missing_library(name, name) for name in ("cudnn", "nccl")),
    Diagnosis(
        r"CUDA_HOME environment variable is not set",
        'This torch is built without CUDA: install one that has it, or name one in the recipe with torch = "VERSION".',
    ),
    Diagnosis(
        r"ModuleNotFoundError: No module named '(\w+)",
        r"Install the package that gives \1 beside doit-cuda, or list it in the project's [build-system] requires.",
    ),
    Diagnosis(
        r"No value for \$TERM|TERM environment variable not set",
        'A build does not get the variables of your terminal: pass this one on with env = { TERM = "$TERM" }.',
    ),
    Diagnosis(
        r"Compatibility with CMake < 3\.5 has been removed",
        "A part of the project asks for a very old CMake: pass it -DCMAKE_POLICY_VERSION_MINIMUM=3.5, or patch it.",
    ),
)


def diagnose(output: str) -> Diagnosis | None:
    for row in _TABLE:
        if match := re.search(row.pattern, output, re.M):
            return row._replace(advice=match.expand(row.advice))
    return None
