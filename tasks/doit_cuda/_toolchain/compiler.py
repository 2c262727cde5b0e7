"""A host C++ compiler, and whether it works with a toolkit."""

import glob
import os
import re
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core import diagnoses
from .._core.cache import Cache
from .._core.errors import Error
from .._core.process import capture
from .toolkit import Toolkit

NONE_FOUND = "no C++ compiler was found."
HOW_TO_INSTALL = "Install g++ (gcc-c++ on Red Hat and SUSE), or name one with CXX."
_TRIAL_SOURCE = "#include <cmath>\n#include <new>\n__global__ void kernel(float* x) { *x = sinf(*x); }\n"
_FLAG_VARIABLES = ("CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_ALLOW_ANY_VERSION = "allow-unsupported-compiler"


class Compiler(NamedTuple):
    path: str
    family: str
    version: str
    #: The compiler has C library headers of its own, as conda's does, and so sees nothing in /usr.
    has_sysroot: bool

    @property
    def name(self) -> str:
        return f"{self.family} {self.version}"

    def __str__(self) -> str:
        return f"{self.name} at {self.path}"


def find_named(*variables: str) -> str:
    """Returns the compiler that the first set variable names, or "" if none of them is set."""
    for variable in variables:
        value = os.environ.get(variable, "").strip()
        if not value:
            continue
        words = [value]
        if not os.path.exists(value):
            with suppress(ValueError):
                words = shlex.split(value)
        name = next((word for word in words if not word.endswith("ccache")), value)
        path = shutil.which(name)
        if not path:
            raise Error(f"{variable} names {name}, which was not found.", f"Correct or unset {variable}.")
        return os.path.abspath(path)
    return ""


def find_usual() -> str:
    path = shutil.which("g++") or shutil.which("c++") or shutil.which("clang++")
    return os.path.abspath(path) if path else ""


def find_versioned() -> list[str]:
    """Returns the compilers on PATH with names such as g++-13, the newest first."""
    paths = [path for folder in os.get_exec_path() for path in glob.glob(f"{glob.escape(folder)}/g++-[0-9]*")]
    versions = set(filter(str.isdecimal, (os.path.basename(path).removeprefix("g++-") for path in paths)))
    programs = [shutil.which(f"g++-{version}") for version in sorted(versions, key=int, reverse=True)]
    return [os.path.abspath(path) for path in programs if path]


def examine_compiler(path: str, cache: Cache) -> Compiler:
    def ask() -> list[object]:
        result = capture([path, "-dM", "-E", "-x", "c++", os.devnull])
        macros = dict(re.findall(r"#define (\w+) (\d+)\n", result.text))
        if "__clang_major__" in macros:
            return ["clang++", f"{macros['__clang_major__']}.{macros['__clang_minor__']}", False]
        if "__GNUC__" in macros:
            sysroot = capture([path, "-print-sysroot"]).text.strip()
            return ["g++", f"{macros['__GNUC__']}.{macros.get('__GNUC_MINOR__', 0)}", sysroot not in ("", "/")]
        raise Error(f"{path} does not compile C++: {result.complaint}", "Name another compiler with CXX.")

    return Compiler(path, *cache.answer(f"host compiler {path}", lambda: (ask(), [path])))


def newest_accepted(family: str, toolkit: Toolkit) -> int | None:
    """Returns the newest major version of a family of compilers that the toolkit's own header allows."""
    macro = "__GNUC__" if family == "g++" else "__clang_major__"
    with suppress(OSError):
        header = (toolkit.include / "crt/host_config.h").read_text(errors="replace")
        if refusal := re.search(rf"#\s*if \(?{macro} (>=?) (\d+)", header):
            comparison, version = refusal.groups()
            return int(version) - 1 if comparison == ">=" else int(version)
    return None


def find_objection(compiler: Compiler, toolkit: Toolkit, cache: Cache) -> str:
    """Returns why nvcc cannot use the compiler, or "". The answer holds until either of them or glibc changes."""
    variables = [os.environ.get(name, "") for name in (*_FLAG_VARIABLES, "CPATH", "CPLUS_INCLUDE_PATH", "NVCC_CCBIN")]
    files = [compiler.path, str(toolkit.nvcc), "/usr/include/features.h", "/usr/include/math.h"]
    question = repr(("trial", compiler, str(toolkit.nvcc), variables))
    return str(cache.answer(question, lambda: (why_too_new(compiler, toolkit) or _try_out(compiler, toolkit), files)))


def why_too_new(compiler: Compiler, toolkit: Toolkit) -> str:
    newest = newest_accepted(compiler.family, toolkit)
    is_allowed = any(_ALLOW_ANY_VERSION in os.environ.get(name, "") for name in _FLAG_VARIABLES)
    if is_allowed or not newest or int(compiler.version.split(".")[0]) <= newest:
        return ""
    return f"{compiler.name} is too new for CUDA {toolkit.release}, which supports up to {newest}"


def _try_out(compiler: Compiler, toolkit: Toolkit) -> str:
    """Compiles a small kernel, and returns why that failed, or ""."""
    options = [word for word in os.environ.get("CUDAFLAGS", "").split() if _ALLOW_ANY_VERSION in word]
    if compiler.path != toolkit.own_compiler:
        options += ["-ccbin", compiler.path]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL_SOURCE)
        result = capture([toolkit.nvcc, *options, "-c", "trial.cu"], cwd=Path(folder), timeout=300)
    if not result.code:
        return ""
    output = os.fsdecode(result.stdout + result.stderr)
    diagnosis = diagnoses.diagnose(output)
    if result.cut or (diagnosis and diagnosis.is_temporary):  # no other compiler would help, so nothing is remembered
        raise Error(f"nvcc cannot compile here: {result.complaint}", diagnosis.advice if diagnosis else "")
    if diagnosis == diagnoses.NEW_GLIBC:
        return f"CUDA {toolkit.release} does not compile against the headers of this system's C library (glibc)"
    first_error = next((line for line in output.splitlines() if "error" in line), result.complaint)
    return f"CUDA {toolkit.release} does not compile with {compiler}: {first_error.strip()[:300]}"
