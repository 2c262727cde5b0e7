"""Names for the linker that the toolkit lacks: driver stubs, and libcudart.so for libcudart.so.13.

The folder is searched when linking only. The name that a program loads (libcuda.so.1) is in a folder below it that
only -rpath-link names, so a stub can never hide the real driver.
"""

import re
from pathlib import Path
from typing import NamedTuple

from ..._core import fs
from ..._core.log import Log
from ..environment import linker_dir
from ..plan import Build


class _DriverLibrary(NamedTuple):
    header: str
    function_prefix: str
    #: The error code that each function of the stub returns.
    error: int


_DRIVER_LIBRARIES = {
    "libcuda.so": _DriverLibrary("cuda.h", "cu", 34),
    "libnvidia-ml.so": _DriverLibrary("nvml.h", "nvml", 9),
}
# ld drops LD_RUN_PATH when a Makefile gives any -rpath of its own. The compiler finds this wrapper by COMPILER_PATH.
# conda's ld looks for the libraries that a library needs in -rpath-link alone.
_LINKER_WRAPPER = """#!/bin/sh
unset COMPILER_PATH
ld=$("${COLLECT_GCC:-cc}" -print-prog-name=ld)
exec "$ld" "$@" -rpath-link "${0%/*}/indirect" ${LD_RUN_PATH:+-rpath "$LD_RUN_PATH" -rpath-link "$LD_RUN_PATH"}
"""


def fill(build: Build, includes: list[str], log: Log) -> list[Path]:
    """Returns the folder and all that it holds."""
    toolkit, folder = build.toolkit, linker_dir(build)
    (folder / "indirect").mkdir(parents=True)
    fs.write(folder / "ld", _LINKER_WRAPPER, mode=0o755)
    if not toolkit.lib.is_relative_to("/usr/lib"):
        for library in sorted(toolkit.lib.glob("lib[cn]*.so.*")):
            name = library.name.split(".so.")[0] + ".so"
            if not (name in _DRIVER_LIBRARIES or (toolkit.lib / name).exists() or (folder / name).exists()):
                (folder / name).symlink_to(library)
    for name, driver_library in _DRIVER_LIBRARIES.items():
        stub, toolkits_stub = folder / name, toolkit.lib / "stubs" / name
        candidates = (Path(include, driver_library.header) for include in (str(toolkit.include), *includes))
        header = next(filter(Path.is_file, candidates), None)
        if toolkits_stub.is_file():
            stub.symlink_to(toolkits_stub)
        elif header:
            source = stub.with_suffix(".c")
            source.write_text(_write_stub_source(header.read_text(errors="replace"), driver_library))
            command = [build.compilers.cxx.path, "-x", "c", "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{name}.1"]
            log.run([*command, source, "-o", stub], f"cannot make a stub for {stub.stem}")
            source.unlink()
        if stub.exists():  # for a program that links a library that links the driver
            (folder / "indirect" / f"{name}.1").symlink_to(stub)
    return [folder, *folder.iterdir()]


def _write_stub_source(header: str, library: _DriverLibrary) -> str:
    """Every name that could be a function becomes an alias of one that fails. A spare name does no harm."""
    names = set(re.findall(rf"\b{library.function_prefix}[A-Z]\w+", header))
    for macro, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", header):
        names.add(f"{name}_{macro.lower()}")
    aliases = "".join(f'".globl {name}\\n.type {name},%function\\n.set {name},stub\\n"\n' for name in sorted(names))
    return f'__attribute__((used)) static int stub(void) {{ return {library.error}; }}\n__asm__(\n{aliases}"");\n'
