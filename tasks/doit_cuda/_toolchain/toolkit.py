"""A CUDA toolkit, and what its own nvcc says about its headers, runtime and architectures."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .._core.cache import Cache
from .._core.errors import Error
from .._core.process import capture


class NotInstalled(Error):
    """No fitting toolkit or compiler is on this machine, but one could be downloaded."""


class Toolkit(NamedTuple):
    """A CUDA toolkit whose compiler, headers and runtime belong together."""

    nvcc: Path
    root: Path
    version: str
    include: Path
    lib: Path
    architectures: tuple[int, ...]
    #: The host compiler that a wrapper or NVCC_PREPEND_FLAGS imposes, or "".
    own_compiler: str

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    @property
    def release(self) -> str:
        """The major and minor version, such as '13.0'."""
        return ".".join(self.version.split(".")[:2])

    def __str__(self) -> str:
        return f"CUDA {self.release} at {self.root}"


def examine_toolkit(nvcc: str, host_compiler: str, cache: Cache) -> Toolkit:
    """Raises an error that says what the toolkit lacks, if it is not whole."""
    # A wrapper may choose its toolkit by these.
    variables = {name: value for name, value in os.environ.items() if name.startswith(("CUDA_", "NVCC_", "NVHPC_"))}
    variables.pop("CUDA_VISIBLE_DEVICES", None)
    question = repr(("nvcc", nvcc, host_compiler, sorted(variables.items())))
    fields = cache.answer(question, lambda: _ask_nvcc(nvcc, host_compiler))
    program, root, version, include, lib, architectures, own_compiler = fields
    return Toolkit(Path(program), Path(root), version, Path(include), Path(lib), tuple(architectures), own_compiler)


def _dry_run(nvcc: str, host_compiler: str) -> tuple[dict[str, str], str]:
    """Returns the variables that nvcc sets, and the first command that it would run."""
    command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
    if not (shutil.which("gcc") and shutil.which("g++")):
        command += ["-ccbin", host_compiler]
    result = capture(command)
    text = os.fsdecode(result.stderr + result.stdout)
    variables = {name: value.strip() for name, value in re.findall(r"^#\$ (\w+)=(.*)$", text, re.M)}
    first_command = re.search(r"^#\$ (?!\w+=)(.*__CUDACC_VER_MAJOR__.*)$", text, re.M)
    if result.code or "_HERE_" not in variables or not first_command:
        raise Error(f"{nvcc} does not run as nvcc: {result.complaint}")
    return variables, first_command[1]


def _ask_nvcc(given_nvcc: str, host_compiler: str) -> tuple[Sequence[object], list[str]]:
    """Returns the fields of a Toolkit, and the files whose change would change them."""
    variables, command = _dry_run(given_nvcc, host_compiler)
    inner_nvcc = os.path.join(variables["_HERE_"], "nvcc")
    nvcc, real_nvcc = given_nvcc, os.path.realpath(inner_nvcc)
    # A wrapper that adds nothing is passed over, so that a toolkit gives the same build however it was found.
    if nvcc != real_nvcc and os.path.exists(real_nvcc):
        real_variables, real_command = _dry_run(real_nvcc, host_compiler)
        if real_command == command and real_variables.get("PATH") == variables.get("PATH"):
            nvcc = real_nvcc
    own_compiler, preprocessor = "", shlex.split(command)[0]
    if nvcc != real_nvcc or preprocessor not in ("gcc", host_compiler):
        own_compiler = shutil.which(preprocessor, path=variables.get("PATH")) or ""
    numbers = dict(re.findall(r"__CUDACC_VER_(\w+)__=(\d+)", command))
    major, minor, patch = (int(numbers.get(part, 0)) for part in ("MAJOR", "MINOR", "BUILD"))

    home = root = os.path.dirname(os.path.dirname(real_nvcc))
    includes = [*_option_values(variables.get("INCLUDES", ""), "-I"), f"{home}/include"]
    libs = [*_option_values(variables.get("LIBRARIES", ""), "-L"), f"{home}/lib64", f"{home}/lib"]
    if home.endswith("/lib/nvidia-cuda-toolkit"):  # Debian spreads its toolkit over /usr; any other must be whole
        root = os.path.dirname(os.path.dirname(home))
        includes.append(f"{root}/include")
        libs += glob.glob(f"{glob.escape(root)}/lib/*-linux-gnu")
    include = _first_folder_with("cuda_runtime_api.h", includes)
    if not include:
        raise Error(f"{home} has nvcc but no CUDA headers (cuda_runtime_api.h is missing).")
    header = Path(include, "cuda_runtime_api.h")
    runtime_version = re.search(r"define\s+CUDART_VERSION\s+(\d+)\d{3}", header.read_text(errors="replace"))
    if runtime_version and int(runtime_version[1]) != major:
        raise Error(f"{home} mixes nvcc {major}.{minor} with the headers of CUDA {runtime_version[1]}.")
    lib = _first_folder_with("libcudart_static.a", libs) or _first_folder_with(f"libcudart.so.{major}*", libs)
    if not lib:
        raise Error(f"{home} has nvcc but no CUDA {major} runtime (libcudart is missing).")
    architectures = {int(number) for number in re.findall(r"sm_(\d+)", capture([nvcc, "--list-gpu-code"]).text)}
    if not architectures:
        raise Error(f"{home} holds CUDA {major}.{minor}; 11.1 or later is needed.")
    fields = [nvcc, root, f"{major}.{minor}.{patch}", include, lib, sorted(architectures), own_compiler]
    return fields, [given_nvcc, inner_nvcc, str(header), lib]


def _option_values(options: str, option: str) -> list[str]:
    return [word.removeprefix(option) for word in shlex.split(options) if word.startswith(option)]


def _first_folder_with(pattern: str, folders: list[str]) -> str:
    for folder in folders:
        if glob.glob(os.path.join(glob.escape(folder), pattern)):
            return os.path.realpath(folder)
    return ""
