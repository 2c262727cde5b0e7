"""After a build: whether the compilers that ran, and the device code that they made, are those that were asked for."""

import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .._core import cuda_driver
from .._core.log import Log
from .._trace.inputs import Kind, States, paths_of
from .plan import Build

# A fat binary starts with this number and version 1, then the sizes of its header and of its entries.
_MAGIC = struct.pack("<IH", 0xBA55ED50, 1)
_HEADER = struct.Struct("<6xHQ")
# An entry: 1 for PTX or 2 for machine code, the sizes of its header and of its code, and its architecture.
_ENTRY = struct.Struct("<H2xIQ12xI")


class Code(NamedTuple):
    architecture: int
    is_ptx: bool

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.architecture}"

    def runs_on(self, gpu: int) -> bool:
        return self.architecture <= gpu and (self.is_ptx or self.architecture // 10 == gpu // 10)


def device_code(path: str) -> set[Code]:
    found = set()
    with (
        suppress(OSError, ValueError, struct.error),  # an empty file cannot be mapped
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        start = 0
        while (start := content.find(_MAGIC, start)) >= 0:
            header, size = _HEADER.unpack_from(content, start)
            entry, start = start + header, start + max(header + size, 1)
            while entry < start:
                kind, header, size, architecture = _ENTRY.unpack_from(content, entry)
                if kind in (1, 2):
                    found.add(Code(architecture, is_ptx=kind == 1))
                entry += max(header + size, _ENTRY.size)
    return found


def warn_of_surprises(build: Build, states: States, log: Log) -> None:
    for problem in (*_check_compilers(build, states), *_check_architectures(build, states)):
        log.say(f"warning: {problem}")


def _find_programs_that_ran(states: States, name: str) -> list[str]:
    paths = (path for path in paths_of(states, Kind.CONTENT) if path.endswith(f"/{name}"))
    return sorted({os.path.realpath(path) for path in paths if os.path.isfile(path)})


def _check_compilers(build: Build, states: States) -> Iterator[str]:
    """A compiler is known by the programs behind it, as a wrapper may have any name."""
    toolkit, supplied = build.toolkit, build.compilers.supplied_folder
    own = (f"{os.path.realpath(toolkit.root)}/", os.path.realpath(toolkit.root / "bin/ptxas"))
    others = [path for path in _find_programs_that_ran(states, "ptxas") if not path.startswith(own)]
    if others:
        root = os.path.dirname(os.path.dirname(others[0]))
        fix = "{cuda} or {nvcc} in defines, or patch it"
        yield f"the project compiled with the toolkit at {root}, not with {toolkit}; set its own variable to {fix}"
    inside = f"{os.path.realpath(supplied)}/"
    others = [path for path in _find_programs_that_ran(states, "cc1plus") if not path.startswith(inside)]
    if supplied and others:
        fix = "set its own variable to g++ in defines, or patch it"
        yield f"the project compiled with {others[0]}, not with the supplied compiler; {fix}"


def _collect_code(paths: Iterable[str]) -> set[Code]:
    return {code for path in paths for code in device_code(path)}


def _check_architectures(build: Build, states: States) -> Iterator[str]:
    project = build.project
    if not (project.settings.arch or build.is_portable or cuda_driver.remembered(project.cache).gpus):
        return
    # Objects come first, as a program also holds the code of the static libraries in it.
    objects = (path for path in paths_of(states, Kind.OUTPUT) if path.endswith(".o"))
    found = _collect_code(objects) or _collect_code(map(str, build.outputs))

    def has_code_for(number: int) -> bool:
        return Code(number, is_ptx=True) in found or any(code.runs_on(number) for code in found if not code.is_ptx)

    lacking = sorted({each.number for each in build.architectures if not has_code_for(each.number)})
    if found and lacking:
        can_run = all(any(code.runs_on(number) for code in found) for number in lacking)
        outcome = "the driver must compile its PTX at each first start" if can_run else "it will not run there"
        fix = "set its own variable to {arch} or {gencode} in defines, or patch it"
        if build.configuration.system == "python":
            fix = 'add ours to them with env = { NVCC_APPEND_FLAGS = "{gencode}" } in the recipe'
        yield (
            f"the project chose its own architectures ({', '.join(map(str, sorted(found)))}) and has no code for "
            f"{', '.join(f'sm_{number}' for number in lacking)}, so {outcome}; {fix}"
        )
