"""One CUDA toolkit: what its own nvcc says about its headers, runtime and architectures."""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._core.cache import Cache
from .._core.errors import Error
from .._core.process import capture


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
        """Such as '13.0'."""
        return ".".join(self.version.split(".")[:2])

    def __str__(self) -> str:
        return f"CUDA {self.release} at {self.root}"


def examine(nvcc: str, host_compiler: str, cache: Cache) -> Toolkit:
    """Raises Error, saying what the toolkit lacks."""
    # A wrapper may choose its toolkit by these.
    variables = {name: value for name, value in os.environ.items() if name.startswith(("CUDA_", "NVCC_", "NVHPC_"))}
    variables.pop("CUDA_VISIBLE_DEVICES", None)
    question = repr(("toolkit", nvcc, host_compiler, sorted(variables.items())))
    facts = cache.answer(question, lambda: _ask(nvcc, host_compiler))
    paths = {key: Path(facts[key]) for key in ("nvcc", "root", "include", "lib")}
    return Toolkit(**{**facts, **paths, "architectures": tuple(facts["architectures"])})


def _dry_run(nvcc: str, host_compiler: str) -> tuple[dict[str, str], str]:
    """The variables that nvcc sets, and its first command."""
    command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
    result = capture(command if shutil.which("gcc") and shutil.which("g++") else [*command, "-ccbin", host_compiler])
    text = os.fsdecode(result.stderr + result.stdout)
    variables = {name: value.strip() for name, value in re.findall(r"^#\$ (\w+)=(.*)$", text, re.M)}
    first = re.search(r"^#\$ (?!\w+=)(.*__CUDACC_VER_MAJOR__.*)$", text, re.M)
    if result.code or "_HERE_" not in variables or not first:
        raise Error(f"{nvcc} does not run as nvcc: {result.complaint}")
    return variables, first[1]


def _folders(variables: Mapping[str, str], name: str, flag: str) -> list[str]:
    return [word[2:] for word in shlex.split(variables.get(name, "")) if word.startswith(flag)]


def _ask(nvcc: str, host_compiler: str) -> tuple[dict[str, Any], list[str]]:
    variables, command = _dry_run(nvcc, host_compiler)
    watched = [nvcc, real := os.path.join(variables["_HERE_"], "nvcc")]
    real = os.path.realpath(real)
    own_compiler = ""
    program = shlex.split(command)[0]
    # A wrapper that adds nothing is passed over, so one toolkit gives one build by whichever route it is found.
    if real != nvcc and os.path.exists(real):
        plain_variables, plain = _dry_run(real, host_compiler)
        if plain == command and plain_variables.get("PATH") == variables.get("PATH"):
            nvcc = real
    if real != nvcc or program not in ("gcc", host_compiler):
        own_compiler = shutil.which(program, path=variables.get("PATH")) or ""
    root = os.path.dirname(os.path.dirname(real))
    numbers = [re.search(rf"__CUDACC_VER_{part}__=(\d+)", command) for part in ("MAJOR", "MINOR", "BUILD")]
    major, minor, patch = (int(number[1]) if number else 0 for number in numbers)

    # Debian spreads its toolkit over /usr; any other toolkit must be whole in itself.
    split = root.endswith("/lib/nvidia-cuda-toolkit")
    usr = os.path.dirname(os.path.dirname(root))
    includes = [*_folders(variables, "INCLUDES", "-I"), f"{root}/include", *([f"{usr}/include"] if split else [])]
    include = _first(includes, "cuda_runtime_api.h")
    if not include:
        raise Error(f"{root} has nvcc but no CUDA headers (cuda_runtime_api.h is missing).")
    header = os.path.join(include, "cuda_runtime_api.h")
    declared = re.search(r"define\s+CUDART_VERSION\s+(\d+)", Path(header).read_text(errors="replace"))
    if declared and int(declared[1]) // 1000 != major:
        raise Error(f"{root} mixes nvcc {major}.{minor} with the headers of CUDA {int(declared[1]) // 1000}.")
    libs = [*_folders(variables, "LIBRARIES", "-L"), f"{root}/lib64", f"{root}/lib"]
    libs += glob.glob(f"{glob.escape(usr)}/lib/*-linux-gnu") if split else []
    lib = _first(libs, "libcudart_static.a") or _first(libs, f"libcudart.so.{major}*")
    if not lib:
        raise Error(f"{root} has nvcc but no CUDA {major} runtime (libcudart is missing).")
    codes = capture([nvcc, "--list-gpu-code"]).text
    facts = {
        "nvcc": nvcc,
        "root": usr if split else root,
        "version": f"{major}.{minor}.{patch}",
        "include": include,
        "lib": lib,
        "architectures": sorted({int(code) for code in re.findall(r"sm_(\d+)", codes)}),
        "own_compiler": own_compiler,
    }
    if not facts["architectures"]:
        raise Error(f"{root} holds CUDA {major}.{minor}; 11.1 or later is needed.")
    return facts, [*watched, header, lib]


def _first(folders: list[str], pattern: str) -> str:
    found = (folder for folder in folders if glob.glob(os.path.join(glob.escape(folder), pattern)))
    return next(map(os.path.realpath, found), "")
