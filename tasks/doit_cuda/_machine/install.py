"""A toolkit on demand: NVIDIA's conda packages, in a cache that projects share."""

from __future__ import annotations

import os
from pathlib import Path

from .. import _console, _files, _lazy
from .._errors import Error
from .._lock import Lock
from .._project import Project
from . import choice, driver
from .toolkit import Toolkit

_NEWEST_MAJOR = 13
_LICENCE = "NVIDIA's CUDA Toolkit EULA (https://docs.nvidia.com/cuda/eula/)"


def _specs(requested: str, here: driver.Driver) -> list[str]:
    if not requested:
        major = min(here.cuda // 1000, _NEWEST_MAJOR) if here.gpus else _NEWEST_MAJOR
        # CUDA 13 dropped the GPUs before Turing.
        requested = str(min(major, 12) if here.gpus and here.architectures[0] < 75 else major)
    major, *rest = map(int, requested.split("."))
    if major < 12:
        raise Error("only CUDA 12 and later can be downloaded.", "Install this one yourself and name it with cuda=.")
    if rest:
        version = f"{major}.{rest[0]}.*"
    elif major == here.cuda // 1000:
        # The driver cannot compile PTX from a toolkit newer than itself.
        version = f">={major},<={major}.{here.cuda % 1000 // 10}"
    else:
        version = f"{major}.*"
    platform = "linux-aarch64" if os.uname().machine == "aarch64" else "linux-64"
    parts = ["cuda-nvcc-tools", f"cuda-nvcc-dev_{platform}", "cuda-nvvm-impl", "cuda-cudart-dev", "cuda-cudart-static"]
    return [f"cuda-version {version}", *parts, "cuda-driver-dev", "cuda-nvml-dev", "cuda-profiler-api"]


def download(project: Project, requested: str, folder: Path) -> list[Path]:
    conda = _lazy.conda
    records = conda.solve(_specs(requested, driver.remembered(project.cache)), project.shared_cache)
    version = next(record.version for record in records if record.name.normalized == "cuda-version")
    _console.say(f"Downloading CUDA {version} under {_LICENCE}: {conda.describe(records)}")
    return conda.download(records, folder / f"cuda-{version}")


def _carried(project: Project, requested: str) -> list[Path]:
    """A toolkit that `doit download` left in package_dir."""
    if not project.settings.package_dir:
        return []
    folders = sorted((project.root / project.settings.package_dir).glob("cuda-[0-9]*"), reverse=True)
    fitting = (
        folder for folder in folders if f"{folder.name}.".startswith(f"cuda-{requested}." if requested else "cuda-")
    )
    return next((sorted([*folder.glob("*.conda"), *folder.glob("*.tar.bz2")]) for folder in fitting), [])


def ensure(project: Project, requested: str) -> Toolkit:
    """The toolkit to build with, downloaded if none that is here fits."""
    try:
        return choice.choose(project, requested)
    except choice.Absent as absent:
        lines = absent.args
    archives = _carried(project, requested)
    advice = "Name a toolkit with cuda=FOLDER, or bring one with `doit download` and package_dir=FOLDER."
    if project.settings.offline and not archives:
        raise Error(*lines, "offline=true forbids downloading one.", advice)
    toolkits = project.shared_cache / "toolkits"
    toolkits.mkdir(parents=True, exist_ok=True)
    with Lock(toolkits / ".lock", "another download of a toolkit"):
        try:
            return choice.choose(project, requested)  # whoever held the lock may have brought it
        except choice.Absent:
            _console.say("\n  ".join(lines))
        _files.remove(toolkits / ".download")
        try:
            archives = archives or download(project, requested, toolkits / ".download")
        except Error as error:
            raise Error(lines[0], f"Downloading one failed: {error}", advice) from None
        prefix = toolkits / archives[0].parent.name
        _files.remove(prefix / ".complete")
        _files.remove(prefix)
        _lazy.conda.install(archives, prefix)
        (prefix / ".complete").touch()
        _files.remove(toolkits / ".download")
    return choice.choose(project, requested)
