"""A toolkit on demand: NVIDIA's conda packages, or exactly those that the lock names."""

from __future__ import annotations

import os
from pathlib import Path

from .. import _lazy
from .._core import console, cuda_driver
from .._core.errors import Error
from .._project import lockfile
from .._project.project import Project
from . import choice, store, supplied
from .store import Archive
from .toolkit import Toolkit

_NEWEST_MAJOR = 13
_LICENCE = "NVIDIA's CUDA Toolkit EULA (https://docs.nvidia.com/cuda/eula/)"
_ADVICE = "Name a toolkit with cuda=FOLDER, or bring one with `doit download` and package_dir=FOLDER."


def specs(requested: str, here: cuda_driver.Driver) -> list[str]:
    """Native code needs only the driver's major version, so that version's newest toolkit will do."""
    if not requested:
        major = min(here.cuda // 1000, _NEWEST_MAJOR) if here.gpus else _NEWEST_MAJOR
        # CUDA 13 dropped the GPUs before Turing.
        requested = str(min(major, 12) if here.gpus and here.architectures[0] < 75 else major)
    if int(requested.split(".")[0]) < 12:
        raise Error("only CUDA 12 and later can be downloaded.", "Install this one yourself and name it with cuda=.")
    version = ".".join(requested.split(".")[:2])
    parts = ["cuda-nvcc-tools", f"cuda-nvcc-dev_{supplied.platform()}", "cuda-nvvm-impl", "cuda-cudart-dev"]
    return [
        f"cuda-version {version}.*",
        *parts,
        "cuda-cudart-static",
        "cuda-driver-dev",
        "cuda-nvml-dev",
        "cuda-profiler-api",
    ]


def _solve(project: Project, requested: str) -> lockfile.Entry:
    archives = _lazy.conda.solve(project, specs(requested, cuda_driver.remembered(project.cache)))
    return store.as_entry(archives, version=next(each.version for each in archives if each.name == "cuda-version"))


def carried(project: Project, requested: str) -> Path | None:
    """A toolkit that `doit download` left in package_dir."""
    start = f"cuda-{requested}." if requested else "cuda-"
    return next(
        (folder for folder in store.carried(project, "cuda-[0-9]*") if f"{folder.name}.".startswith(start)), None
    )


def _add_usual_names(prefix: Path) -> None:
    """find_package(CUDA), torch and many Makefiles look for these at the top."""
    target = next((prefix / "targets").iterdir())
    for name, folder in (("include", "include"), ("lib64", "lib")):
        (prefix / name).mkdir(exist_ok=True)
        for path in (target / folder).iterdir():
            if not os.path.lexists(link := prefix / name / path.name):
                link.symlink_to(os.path.relpath(path, link.parent))


def _unpack(project: Project, version: str, archives: list[Archive]) -> None:
    store.unpack(project, "toolkits", f"cuda-{version}", archives, f"CUDA {version} under {_LICENCE}", _add_usual_names)


def _to_lock(project: Project, requested: str) -> lockfile.Entry:
    """The release that a build here takes, as packages that any machine can have. A folder stays the user's."""
    try:
        toolkit = choice.search_for(project, requested)
    except choice.Absent:
        return _solve(project, requested)
    if toolkit.major < 12 or choice.is_folder(requested):
        return {"version": toolkit.version}
    try:
        return _solve(project, toolkit.release)
    except _lazy.conda.NotThere:  # a mirror may lack it
        entry = _solve(project, requested or str(toolkit.major))
        console.say(
            f"note: conda-forge does not offer CUDA {toolkit.release} here, so the lock names {entry['version']}."
        )
        return entry


def lock(project: Project, requested: str) -> lockfile.Entry:
    return project.lock.settle("toolkits", choice.lock_key(requested), lambda: _to_lock(project, requested))


def ensure(project: Project, requested: str) -> Toolkit:
    """The toolkit to build with, downloaded if none that is here fits."""
    supplied.ensure_any(project)
    if project.lock.in_force:
        if "archives" in (entry := lock(project, requested)):
            _unpack(project, entry.get("version", ""), store.locked(entry))
        return choice.choose(project, requested)
    try:
        return choice.choose(project, requested)
    except choice.Absent as absent:
        lines = absent.args
    folder = carried(project, requested)
    if project.settings.offline and not folder:
        raise Error(*lines, "offline=true forbids downloading one.", _ADVICE)
    console.say("\n  ".join(lines))
    if folder:
        version = folder.name.removeprefix("cuda-")
        _unpack(project, version, _lazy.conda.solve_in(folder, specs(version, cuda_driver.remembered(project.cache))))
        return choice.choose(project, requested)
    try:
        entry = _solve(project, requested)
        _unpack(project, entry["version"], store.locked(entry))
    except Error as error:
        raise Error(lines[0], f"Downloading one failed: {error}", _ADVICE) from None
    return choice.choose(project, requested)


def carry(project: Project, requested: str, folder: Path) -> None:
    """For `doit download`: the toolkit that the lock names, or the version that was asked for."""
    if project.lock.in_force or choice.is_version(requested):
        entry = lock(project, requested) if project.lock.in_force else _solve(project, requested)
        if "archives" in entry:
            version = entry["version"]
            store.gather(project, store.locked(entry), folder / f"cuda-{version}", f"CUDA {version} under {_LICENCE}")
