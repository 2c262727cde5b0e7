"""Downloads a toolkit, as NVIDIA's packages on conda-forge."""

import os
from pathlib import Path

from .._core import console, cuda_driver
from .._core.errors import Error
from .._project.lockfile import Entry
from .._project.project import Project
from .._store.conda import NoSuchPackage
from .._store.conda_tool import CondaTool
from .supplied_compiler import PLATFORM
from .toolkit import NotInstalled, Toolkit

OLDEST_MAJOR, _NEWEST_MAJOR = 12, 13


def _list_specs(version: str) -> list[str]:
    release = ".".join(version.split(".")[:2])
    compiler = ["cuda-nvcc-tools", f"cuda-nvcc-dev_{PLATFORM}", "cuda-nvvm-impl"]
    libraries = ["cuda-cudart-dev", "cuda-cudart-static", "cuda-driver-dev", "cuda-nvml-dev", "cuda-profiler-api"]
    return [f"cuda-version {release}.*", *compiler, *libraries]


def _link_usual_folders(prefix: Path) -> None:
    """find_package(CUDA), torch and many Makefiles look for include/ and lib64/ at the top of a toolkit."""
    target = next((prefix / "targets").iterdir())
    for usual, actual in (("include", "include"), ("lib64", "lib")):
        (prefix / usual).mkdir(exist_ok=True)
        for path in (target / actual).iterdir():
            link = prefix / usual / path.name
            if not os.path.lexists(link):
                link.symlink_to(os.path.relpath(path, link.parent))


_TITLE = "CUDA {version} under NVIDIA's CUDA Toolkit EULA (https://docs.nvidia.com/cuda/eula/)"
CUDA = CondaTool("toolkits", "cuda", 2, _TITLE, _list_specs, _link_usual_folders)


def choose_version(project: Project, requested: str) -> str:
    """Machine code needs only the driver's major version, so the newest toolkit of that version will do."""
    version = requested or str(_NEWEST_MAJOR)
    driver = cuda_driver.remembered(project.cache)
    if driver.gpus and not requested:
        newest_for_the_gpus = _NEWEST_MAJOR if min(driver.architectures) >= 75 else 12  # CUDA 13 starts at Turing
        version = str(min(driver.cuda // 1000, newest_for_the_gpus))
    if int(version.split(".")[0]) < OLDEST_MAJOR:
        raise Error(
            "only CUDA 12 and later can be downloaded.",
            f"Install CUDA {version} yourself, and name it with cuda=FOLDER.",
        )
    return version


def solve(project: Project, requested: str) -> Entry:
    return CUDA.solve(project, choose_version(project, requested))


def solve_like(project: Project, toolkit: Toolkit, requested: str) -> Entry:
    """Returns the release of an installed toolkit, as packages that any machine can have."""
    try:
        return solve(project, toolkit.release)
    except NoSuchPackage:  # a mirror may lack it
        entry = solve(project, requested or str(toolkit.major))
    console.say(
        f"note: conda-forge or your mirror lacks CUDA {toolkit.release}, so the lock names {entry.version}. "
        f'To keep yours, set cuda = "{toolkit.root}" in pyproject.toml, remove the lock, and run `doit lock` again.'
    )
    return entry


def download(project: Project, requested: str, reason: NotInstalled) -> None:
    advice = "Name a toolkit with cuda=FOLDER, or bring one with `doit download` and package_dir=FOLDER."
    if not CUDA.can_be_installed(project, requested):
        raise Error(*reason.args, "offline=true forbids downloading one.", advice)
    console.say(str(reason))
    if CUDA.find_in_package_dir(project, requested):
        CUDA.install(project, requested)
        return
    try:
        CUDA.install_exactly(project, solve(project, requested))
    except Error as error:
        raise Error(reason.args[0], f"Downloading a toolkit failed: {error}", advice) from None
