"""Names for the linker that the toolkit lacks: driver stubs, and libcudart.so for libcudart.so.13.

The folder is searched when linking only. The name that a program loads (libcuda.so.1) is in a folder below it that
only -rpath-link names, so it can never hide the real driver.
"""

from __future__ import annotations

import re
from pathlib import Path

from .._core.log import Log
from .plan import Build

# library: header, the start of its functions' names, and the error that the stub returns
_DRIVER = {"cuda": ("cuda.h", "cu", 34), "nvidia-ml": ("nvml.h", "nvml", 9)}
# ld drops LD_RUN_PATH when a Makefile gives any -rpath of its own. The compiler finds this one by COMPILER_PATH.
_LINKER = """#!/bin/sh
unset COMPILER_PATH
ld=$("${COLLECT_GCC:-cc}" -print-prog-name=ld)
exec "$ld" "$@" -rpath-link "${0%/*}/indirect" ${LD_RUN_PATH:+-rpath "$LD_RUN_PATH"}
"""


def folder(build: Build) -> Path:
    return build.deps_dir / "link"


def make(build: Build, log: Log, includes: list[str]) -> list[str]:
    toolkit, links = build.toolkit, folder(build)
    (links / "indirect").mkdir(parents=True)
    (links / "ld").write_text(_LINKER)
    (links / "ld").chmod(0o755)
    for library in sorted(toolkit.lib.glob("lib[cn]*.so.*")):
        name = library.name.split(".so.")[0] + ".so"
        private = not toolkit.lib.is_relative_to("/usr/lib")
        if private and name[3:-3] not in _DRIVER and not (toolkit.lib / name).exists() and not (links / name).exists():
            (links / name).symlink_to(library)
    for name, (header, prefix, error) in _DRIVER.items():
        stub = links / f"lib{name}.so"
        headers = [path for place in (toolkit.include, *map(Path, includes)) if (path := place / header).is_file()]
        if (shipped := toolkit.lib / "stubs" / stub.name).is_file():
            stub.symlink_to(shipped)
        elif headers:
            source = links / f"{name}.c"
            source.write_text(_stub_source(headers[0].read_text(errors="replace"), prefix, error))
            command = [build.toolchain.cxx.path, "-x", "c", "-shared", "-fPIC", "-nostdlib"]
            log.run([*command, f"-Wl,-soname,{stub.name}.1", source, "-o", stub], f"cannot make a stub for lib{name}")
            source.unlink()
        if stub.exists():  # for a program that links a library that links the driver
            (links / "indirect" / f"{stub.name}.1").symlink_to(stub)
    return [str(links), *map(str, links.iterdir())]


def _stub_source(header: str, prefix: str, error: int) -> str:
    """Every name that could be a function, as an alias of one that fails. A spare name does no harm."""
    names = set(re.findall(rf"\b{prefix}[A-Z]\w+", header))
    for macro, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", header):
        names.add(f"{name}_{macro.lower()}")
    aliases = "".join(f'".globl {name}\\n.type {name},%function\\n.set {name},stub\\n"\n' for name in sorted(names))
    return f'__attribute__((used)) static int stub(void) {{ return {error}; }}\n__asm__(\n{aliases}"");\n'
