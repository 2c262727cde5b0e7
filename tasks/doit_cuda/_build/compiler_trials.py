"""Tells the compiles with which CMake, Meson and autoconf try the compiler from those of the project."""

import re

_FOLDER = re.compile(r"/(CMakeFiles/([\d.]+|CMakeScratch|CMakeTmp)|CompilerIdCUDA|meson-private)/")
_FILE = re.compile(r"(^|/)(conftest\.\w+|CMakeCUDACompiler\w+\.cu|sanity_check_for_cuda\.cu)$")


def is_trial(path: str) -> bool:
    return bool(_FOLDER.search(path) or _FILE.search(path))
