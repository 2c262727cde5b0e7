"""What the tools print when a build fails for a known cause, and the fix. The first row that matches wins."""

import os
import re
from typing import NamedTuple


class Diagnosis(NamedTuple):
    pattern: str
    #: The advice may name the pattern's groups, as in \1.
    advice: str
    #: The cause is the machine's state, and not the project or the tools.
    is_temporary: bool = False
    #: The row counts only if the path of the project's folder holds this text.
    in_project_path: str = ""


_CMAKE_ERROR = r"^CMake Error.*\n\s+"
#: What find_package says, up to the package's name, when it has neither a find module nor a configuration file.
_NO_PACKAGE_FILE = r'By not providing\s+"Find|Could not find a package configuration file provided by\s+"'
#: The ways to say that the library NAME is missing. A search that fails and stops nothing must match none.
_MISSING_LIBRARY = (
    # The compilers and the linkers.
    r"\bNAME\w*\.h(pp)?(: No such file|' file not found)",
    r'cannot open source file "NAME\w*\.h',
    r"(cannot find|unable to find library) -lNAME",
    # CMake, with its own find modules or the project's.
    r"CUDA::NAME\w*\s+but the target was not found",
    r"^\s*(CUDA_)?NAME\w*( \(ADVANCED\))?\s+(linked by target|used as include directory)",
    rf"{_CMAKE_ERROR}(Could\s+not|Cannot|Failed\s+to|Unable\s+to)\s+find\s+(lib|CUDA_)?NAME",
    rf"{_CMAKE_ERROR}Could NOT find CUDA\w* \(missing:[^)]*NAME",
    rf"{_CMAKE_ERROR}(lib)?NAME\w*\s+(library\s+|was\s+|is\s+)?not\s+found",
    rf"{_CMAKE_ERROR}({_NO_PACKAGE_FILE})NAME",
    # Meson, autoconf and setup.py.
    r"error: .*\b(lib)?NAME\w*(\.h)?\W? (library )?(was )?not found",
    r"error: (cannot|could not|unable to) find (lib)?NAME",
)


def _missing_library(name: str, package: str) -> Diagnosis:
    return Diagnosis(
        "(?i)" + "|".join(_MISSING_LIBRARY).replace("NAME", name),
        f'This toolkit lacks {name}: add packages = ["conda:{package}"] to the recipe.',
    )


def _needs_architecture(pattern: str, need: str, arch: str) -> Diagnosis:
    return Diagnosis(
        pattern,
        f"The code needs {need}: run again with arch={arch}. If the project sets its own architectures, change those.",
    )


def _needs_option(pattern: str, cause: str, option: str) -> Diagnosis:
    return Diagnosis(pattern, f'{cause}: add env = {{ NVCC_APPEND_FLAGS = "{option}" }} to the recipe.')


_COMMA = "nvcc and the linker split their options at a comma"
_NOT_FOUND = r"(No such file|cannot find|cannot open source file)"


FULL_DISK = Diagnosis(
    r"No space left on device|Disk quota exceeded",
    "The disk is full: free some space here and in the temporary folder, or set TMPDIR to another disk.",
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
        "The temporary folder is missing, read-only or full: set TMPDIR to another folder.",
        is_temporary=True,
    ),
    Diagnosis(
        r"Killed signal terminated program|died due to signal 9|^Killed$|virtual memory exhausted",
        "The compiler was killed, probably because it ran out of memory: run again with a lower jobs=.",
        is_temporary=True,
    ),
    Diagnosis(
        r"ccache: error: .*(Read-only file system|Permission denied)",
        "ccache cannot write to its folder: set CCACHE_DIR to another folder, or set CCACHE_DISABLE=1.",
        is_temporary=True,
    ),
    NEW_GLIBC,
    Diagnosis(
        r"unsupported (GNU|clang) version",
        "The project chose a compiler that is too new for this toolkit: correct it with a define or a patch.",
    ),
    Diagnosis(
        r"Unsupported gpu architecture '(?:compute|sm)_([1-6]\d|7[02])'",
        r"The project asks for sm_\1, which this toolkit dropped: change that in defines, or use an older cuda=.",
    ),
    Diagnosis(
        r"Unsupported gpu architecture '(?:compute|sm)_(\w+)'",
        r"The project asks for sm_\1, which this toolkit lacks: change that in defines, or use another cuda=.",
    ),
    _needs_architecture(r"'wgmma[^']*' (not supported on|requires) \.target", "Hopper's own instructions", "90a"),
    _needs_architecture(r"'tcgen05[^']*' (not supported on|requires) \.target", "Blackwell's own instructions", "100a"),
    _needs_architecture(
        r"not supported on \.target 'sm_(9\d|1\d\d)'", r"the instructions that only sm_\1a has", r"\1a"
    ),
    _needs_architecture(r"'setmaxnreg[^']*' not supported on \.target", "Hopper's own instructions", "90a"),
    *(  # the newest first, as that cures the others too
        _needs_architecture(rf"requires \.target sm_({number}) or higher", r"sm_\1 or newer", r"\1")
        for number in (r"12\d", r"1\d\d", r"9\d", "89", "8[67]", r"8\d", r"\d+")
    ),
    _needs_architecture(r'identifier "(__nanosleep|__match_a\w+_sync)" is undefined', "sm_70 or newer", "70"),
    _needs_architecture(r'identifier "__reduce_\w+_sync" is undefined', "sm_80 or newer", "80"),
    _needs_architecture(r'incomplete type "nvcuda::wmma::fragment<.*(bfloat16|tf32|double)', "sm_80 or newer", "80"),
    _needs_architecture(r"only supported for sm_(\d+) and up", r"sm_\1 or newer", r"\1"),
    Diagnosis(
        r"relocation truncated to fit|failed to convert GOTPCREL|relocation R_\w+ out of range",
        "The program's code and data pass 2 GB, as device code for many architectures does: name fewer with arch=, "
        'or compress it with env = { NVCC_APPEND_FLAGS = "-Xfatbin=-compress-all" }. '
        "For large static arrays, compile with -mcmodel=large.",
    ),
    Diagnosis(
        r"uses too much shared data",
        "A kernel declares more than the 48 KB of static shared memory: make it dynamic (extern __shared__), or "
        "choose the project's smaller tiles in defines.",
    ),
    Diagnosis(
        r"Unresolved extern function|requires separate compilation mode",
        "Device code calls into another file or launches a kernel, which needs relocatable device code: give nvcc "
        "-rdc=true, or CMake defines = { CMAKE_CUDA_SEPARABLE_COMPILATION = true }.",
    ),
    Diagnosis(
        r"undefined reference to .__cudaRegisterLinkedBinary",
        "Relocatable device code was not device-linked: link with nvcc, or give CMake "
        "defines = { CMAKE_CUDA_RESOLVE_DEVICE_SYMBOLS = true }.",
    ),
    Diagnosis(
        r"Unsupported \.version [\d.]+; current version is|nvlink fatal.*newer than toolkit",
        "A PTX or object file was made by a newer toolkit: choose that toolkit with cuda=, or rebuild the file.",
    ),
    _needs_option(r"requires --(expt-)?extended-lambda", "The code has device lambdas", "--extended-lambda"),
    _needs_option(
        r"error: calling a constexpr __host__ function",
        "Device code calls a constexpr function of the host",
        "--expt-relaxed-constexpr",
    ),
    Diagnosis(
        r"error:? .*(libcu\+\+|Thrust|CUB|CCCL|CUTLASS) requires at least C\+\+ ?(\d+)"
        r"|error:? .*C\+\+(\d+) or later.* required",
        r"The headers need C++\2\3: raise the project's -std= or CMAKE_CUDA_STANDARD, or take an older cuda= or torch.",
    ),
    Diagnosis(
        r"nvcc fatal\s*: Unknown option '(-(?:f|W|m|pthread)[^']*)'",
        r"nvcc was given the host compiler's option \1: pass it as -Xcompiler=\1, in defines or by a patch.",
    ),
    Diagnosis(
        r"recompile with -fPIC",
        "A shared library takes in code that is not position-independent: give nvcc -Xcompiler=-fPIC, or CMake "
        "defines = { CMAKE_POSITION_INDEPENDENT_CODE = true }.",
    ),
    Diagnosis(
        r"cudaDeviceProp\W+has no member (?:named )?\W(clockRate|memoryClockRate|computeMode|deviceOverlap"
        r"|kernelExecTimeoutEnabled|cooperativeMultiDeviceLaunch|singleToDoublePrecisionPerfRatio|maxTexture1DLinear)",
        r"CUDA 13 dropped cudaDeviceProp's \1: patch it to cudaDeviceGetAttribute, or set cuda=12.",
    ),
    Diagnosis(
        r'texture is not a template|identifier "cuda(Bind|Unbind)Texture\w*" is undefined',
        "CUDA 12 dropped texture references: patch them to texture objects, as cudaCreateTextureObject makes them.",
    ),
    Diagnosis(
        r"\bhelper_(cuda|functions|math|timer|string)\.h: No such file",
        "That header is part of NVIDIA's cuda-samples, and not of the toolkit: put their Common/ on the include path.",
    ),
    Diagnosis(
        r"The detected CUDA version \((\d+)\.\d+\) mismatches the version that was used to compile\s+PyTorch \((\d+)",
        r"This torch is built for CUDA \2, and the toolkit is CUDA \1: run again with cuda=\2, or name another torch.",
    ),
    Diagnosis(
        r"CUDA::nvToolsExt\s+but the target was not found|cannot find -lnvToolsExt|\bnvToolsExt\.h: No such file",
        "CUDA 12.9 dropped nvToolsExt: patch it to CUDA::nvtx3 and <nvtx3/nvToolsExt.h>, or set cuda=12.8.",
    ),
    *(
        _missing_library(name, f"lib{name}-dev")
        for name in ("cublas", "cufft", "curand", "cusolver", "cusparse", "cufile")
    ),
    *(_missing_library(name, f"lib{name.lower()}-dev") for name in ("npp", "nvjpeg", "nvJitLink")),
    *(_missing_library(name, f"cuda-{name}-dev") for name in ("nvrtc", "cupti")),
    *(_missing_library(name, "cuda-nvml-dev") for name in ("nvml", "nvidia-ml")),
    *(_missing_library(name, name) for name in ("cudnn", "nccl", "cutensor")),
    Diagnosis(
        r"undefined reference to .(cublas|cufft|curand|cusolver|cusparse|cudnn|nccl|nvrtc)[A-Z]",
        r"The project calls \1 and does not link it: add -l\1 to its libraries, in defines or by a patch.",
    ),
    Diagnosis(
        r"undefined reference to .(cu[A-Z][a-z]\w+)",
        r"\1 is a function of the driver: add -lcuda, or CUDA::cuda_driver, to the project's libraries.",
    ),
    Diagnosis(
        r"undefined reference to .(__cudaRegisterFatBinary|cuda(Malloc|Free|LaunchKernel|GetDeviceCount))\b",
        "The CUDA runtime is not linked: link with nvcc, or add -lcudart or CUDA::cudart to the project's libraries.",
    ),
    Diagnosis(
        _NOT_FOUND,
        f"The path of this folder contains a comma, and {_COMMA}: if the missing file exists, rename the folder.",
        in_project_path=",",
    ),
    Diagnosis(
        rf"(?s)\A(?=.*{_NOT_FOUND}).*?nvcc\b[^\n]*? -(?:I|L|isystem[ =])\"?(/[^\s,]*,[^\s/][^\s\"]*)",
        rf"The path \2 contains a comma, and {_COMMA}: rename that folder.",
    ),
    Diagnosis(
        r"CUDA_HOME environment variable is not set",
        'This torch is built without CUDA: install a CUDA build of torch, or give the recipe torch = "VERSION".',
    ),
    Diagnosis(
        r"ModuleNotFoundError: No module named '(\w+)",
        r"Install the package that gives \1 beside doit-cuda, or list it in the project's [build-system] requires.",
    ),
    Diagnosis(
        r"No value for \$TERM|TERM environment variable not set",
        'A build does not get the variables of your terminal: pass TERM on with env = { TERM = "$TERM" }.',
    ),
    Diagnosis(
        r"file INSTALL cannot find|^ERROR: File '.*' could not be found",
        "The project installs a file that was not built: if the recipe has targets, add that file's target to them.",
    ),
    Diagnosis(
        r"No rule to make target [`'](\.\./[^']*)'",
        r"The build has a copy of the recipe's folder alone. If \1 lies outside that folder, set path to the folder "
        "above, and name the Makefile's folder in subdir.",
    ),
    Diagnosis(
        r"Compatibility with CMake < 3\.5 has been removed",
        "A part of the project asks for a very old CMake: pass it -DCMAKE_POLICY_VERSION_MINIMUM=3.5, or patch it.",
    ),
    Diagnosis(
        rf'{_CMAKE_ERROR}(?:{_NO_PACKAGE_FILE}|Could NOT find )([\w.+-]+?)(?:\.cmake)?(?:"|\s+\(missing)',
        r"CMake did not find \1: add its package to the recipe's `packages`, or the recipe that builds it to `needs`.",
    ),
)


def diagnose(output: str) -> Diagnosis | None:
    for row in _TABLE:
        if row.in_project_path in os.getcwd() and (match := re.search(row.pattern, output, re.M)):
            return row._replace(advice=match.expand(row.advice))
    return None
