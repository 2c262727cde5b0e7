"""After a build: whether the compilers that ran, and the device code that they made, are those that were asked for."""

import os
import zipfile
from collections.abc import Iterable, Iterator

from .._core import cuda_driver
from .._core.log import Log
from .._trace.inputs import Kind, States, paths_of
from .compiler_trials import is_trial
from .device_code import LOOSE_ENDINGS, Code, device_code, find_code
from .plan import Build


def warn_of_surprises(build: Build, states: States, log: Log) -> None:
    found = _find_built_code(build, states)
    for problem in (
        *_check_compilers(build, states),
        *_check_architectures(build, found),
        *_check_kernels(build, found),
    ):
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
        fix = "in defines, set the project's toolkit variable to {cuda} or {nvcc}, or patch the project"
        yield f"the project compiled with the toolkit at {root}, not with {toolkit}; {fix}"
    inside = f"{os.path.realpath(supplied)}/"
    others = [path for path in _find_programs_that_ran(states, "cc1plus") if not path.startswith(inside)]
    if supplied and others:
        fix = "in defines, set the project's compiler variable to g++, or patch the project"
        yield f"the project compiled with {others[0]}, not with the supplied compiler; {fix}"


def _collect_code(paths: Iterable[str]) -> set[Code]:
    return {code for path in paths for code in device_code(path)}


def _read_backends_wheel(build: Build) -> Iterator[tuple[str, bytes]]:
    for path in build.backend_dir.glob("dist/*.whl"):
        with zipfile.ZipFile(path) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())


def _find_built_code(build: Build, states: States) -> set[Code]:
    """Objects come first, as a program also holds the code of the static libraries in it."""
    outputs = paths_of(states, Kind.OUTPUT)
    found = _collect_code(path for path in outputs if path.endswith(".o") and not is_trial(path))
    found = found or _collect_code(map(str, build.outputs))
    return found or {code for _, content in _read_backends_wheel(build) for code in find_code(content)}


def _check_kernels(build: Build, found: set[Code]) -> Iterator[str]:
    """A setup.py may quietly build for the CPU alone where it finds no GPU, and Meson where its trial of nvcc fails."""
    if found or build.configuration.system not in ("python", "meson"):
        return
    folder = build.source_subdir
    # A needed recipe, whose source lies inside this one's, compiles its own kernels.
    of_needs = tuple(f"{need.source_subdir}/" for need in build.needs if not folder.is_relative_to(need.source_subdir))
    sources = [name for name in build.listing(folder) if name.endswith(".cu")]
    kernels = [name for name in sources if not f"{folder}/{name}".startswith(of_needs)]
    if kernels and not any(name.endswith(LOOSE_ENDINGS) for name, _ in _read_backends_wheel(build)):
        problem = f"the project compiled none of its kernels, such as {kernels[0]}, so it has no device code"
        yield f"{problem}; {advise_on_device_code(build)}"


def advise_on_device_code(build: Build) -> str:
    setup_py = build.source_subdir / "setup.py"
    asks_for_gpu = setup_py.is_file() and b"cuda.is_available()" in setup_py.read_bytes()
    if asks_for_gpu and not cuda_driver.remembered(build.project.cache).gpus:
        return "its setup.py asks whether this machine has a GPU, so patch that out, or build where there is one"
    return "check that its .cu files are built, and turn on its option for CUDA with env or defines in the recipe"


def _check_architectures(build: Build, found: set[Code]) -> Iterator[str]:
    project = build.project
    if not (project.settings.arch or build.is_portable or cuda_driver.remembered(project.cache).gpus):
        return

    def has_code_for(number: int) -> bool:
        return any(code.architecture == number if code.is_ptx else code.runs_on(number) for code in found)

    lacking = sorted({each.number for each in build.architectures if not has_code_for(each.number)})
    if found and lacking:
        can_run = all(any(code.runs_on(number) for code in found) for number in lacking)
        outcome = "the driver must JIT-compile its PTX at each first start" if can_run else "it will not run there"
        fix = "in defines, set the project's architecture variable to {arch} or {gencode}, or patch the project"
        if build.configuration.system == "python":
            fix = 'add the missing architectures with env = { NVCC_APPEND_FLAGS = "{gencode}" } in the recipe'
        yield (
            f"the project chose its own architectures ({', '.join(map(str, sorted(found)))}) and has no code for "
            f"{', '.join(f'sm_{number}' for number in lacking)}, so {outcome}; {fix}"
        )
