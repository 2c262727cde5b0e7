"""A host C++ compiler, and whether it works with a toolkit."""

from __future__ import annotations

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

_TRIAL = "#include <cmath>\n#include <new>\n__global__ void kernel(float* x) { *x = sinf(*x); }\n"
_FLAGS = ("CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "NVCC_CCBIN")


class Compiler(NamedTuple):
    path: str
    family: str
    version: str
    #: It has C library headers of its own, as conda's does, and so sees nothing in /usr.
    has_sysroot: bool

    def __str__(self) -> str:
        return f"{self.family} {self.version} at {self.path}"


def named(*variables: str) -> str:
    """The compiler that the first set variable names; "" if none is set."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            try:
                words = [value] if os.path.exists(value) else shlex.split(value)
            except ValueError:
                words = [value]
            name = next((word for word in words if not word.endswith("ccache")), value)
            if found := shutil.which(name):
                return os.path.abspath(found)
            raise Error(f"{variable} names {name}, which was not found.", f"Correct or unset {variable}.")
    return ""


def usual() -> str:
    found = next(filter(None, map(shutil.which, ("g++", "c++", "clang++"))), None)
    return os.path.abspath(found) if found else ""


def versioned() -> list[str]:
    """Such as g++-13, newest first."""
    paths = (path for folder in os.get_exec_path() for path in glob.glob(f"{glob.escape(folder)}/g++-[0-9]*"))
    names = {name for name in map(os.path.basename, paths) if name[4:].isdecimal()}
    found = map(shutil.which, sorted(names, key=lambda name: -int(name[4:])))
    return [os.path.abspath(path) for path in found if path]


def none_found() -> Error:
    return Error("no C++ compiler was found.", "Install g++ (gcc-c++ on Red Hat and SUSE), or name one with CXX.")


def examine(path: str, cache: Cache) -> Compiler:
    def ask() -> tuple[list[object], list[str]]:
        result = capture([path, "-dM", "-E", "-x", "c++", os.devnull])
        macros = dict(re.findall(r"#define (\w+) (\d+)\n", result.text))
        if "__clang_major__" in macros:
            return ["clang++", f"{macros['__clang_major__']}.{macros['__clang_minor__']}", False], [path]
        if "__GNUC__" in macros:
            sysroot = capture([path, "-print-sysroot"]).text.strip()
            return ["g++", f"{macros['__GNUC__']}.{macros.get('__GNUC_MINOR__', 0)}", sysroot not in ("", "/")], [path]
        raise Error(f"{path} does not compile C++: {result.complaint}", "Name another compiler with CXX.")

    return Compiler(path, *cache.answer(f"host compiler {path}", ask))


def newest_accepted(family: str, toolkit: Toolkit) -> int | None:
    """By the toolkit's own header."""
    macro = "__GNUC__" if family == "g++" else "__clang_major__"
    with suppress(OSError):
        header = (toolkit.include / "crt/host_config.h").read_text(errors="replace")
        if rule := re.search(rf"#\s*if \(?{macro} (>=?) (\d+)", header):
            return int(rule[2]) - (rule[1] == ">=")
    return None


def objection(compiler: Compiler, toolkit: Toolkit, cache: Cache) -> str:
    """Why nvcc cannot use it, or "". The answer is remembered until either, or the C library's headers, change."""
    variables = [os.environ.get(name, "") for name in (*_FLAGS, *_SEARCH_PATHS)]
    files = [compiler.path, str(toolkit.nvcc), "/usr/include/features.h", "/usr/include/math.h"]
    question = repr(("trial", compiler, str(toolkit.nvcc), variables))
    return str(cache.answer(question, lambda: (too_new(compiler, toolkit) or _trial(compiler, toolkit), files)))


def too_new(compiler: Compiler, toolkit: Toolkit) -> str:
    newest = newest_accepted(compiler.family, toolkit)
    is_allowed = any("allow-unsupported-compiler" in os.environ.get(name, "") for name in _FLAGS)
    if is_allowed or not newest or int(compiler.version.split(".")[0]) <= newest:
        return ""
    return f"{compiler.family} {compiler.version} is too new for CUDA {toolkit.release}, which supports up to {newest}"


def _trial(compiler: Compiler, toolkit: Toolkit) -> str:
    options = [word for word in os.environ.get("CUDAFLAGS", "").split() if "allow-unsupported-compiler" in word]
    options += [] if compiler.path == toolkit.own_compiler else ["-ccbin", compiler.path]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL)
        result = capture([toolkit.nvcc, *options, "-c", "trial.cu"], cwd=Path(folder), timeout=300)
    if not result.code:
        return ""
    text = os.fsdecode(result.stdout + result.stderr)
    found = diagnoses.of(text)
    if result.cut or (found and found.passes):  # no other compiler would help, and it is not to be remembered
        raise Error(f"nvcc cannot compile here: {result.complaint}", found.advice if found else "")
    if found is diagnoses.NEW_GLIBC:
        return f"CUDA {toolkit.release} does not compile against the headers of this system's C library (glibc)"
    first = next((line for line in text.splitlines() if "error" in line), result.complaint)
    return f"CUDA {toolkit.release} does not compile with {compiler}: {first.strip()[:300]}"
