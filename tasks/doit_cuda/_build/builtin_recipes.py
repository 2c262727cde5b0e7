"""The two recipes that come with doit-cuda."""

import os
import sysconfig
from functools import cache

from .._core import console
from .._core.errors import Error
from .._project.project import Project, data
from .._project.recipe import Defines, Recipe
from .._python.installed_torch import find_own_torch
from .._toolchain.toolkit import Toolkit

UPSTREAM = "https://github.com/NVIDIA/nvbandwidth"
REV = "v0.8"
COMMIT = "66746a3bef61c8c2e12ab34955310da70b9e38cb"
PROBE, NETWORK = "bin/doit-cuda-probe", "bin/doit-cuda-network"


def nvbandwidth(project: Project) -> Recipe:
    settings = project.settings
    rev = settings.rev or REV
    return Recipe(
        "nvbandwidth",
        git=settings.source or UPSTREAM,
        rev=rev,
        commit=COMMIT if rev == REV and not settings.source else None,
        patches=[str(path) for path in sorted((data("patches") / "nvbandwidth").glob("*.patch"))],
        outputs=["nvbandwidth"],
        packages=["boost-program-options", "nvml"],
    )


def extension(project: Project) -> Recipe:
    @cache
    def defines(toolkit: Toolkit) -> Defines:
        headers = sysconfig.get_path("include")
        python = {"PROBE_PYTHON_INCLUDE": headers} if os.path.isfile(f"{headers}/Python.h") else {}
        return {**python, **_defines_for_torch(project, toolkit)}

    # The build cache keeps this whole, so ccache would only slow its one build down.
    env = {"CMAKE_CXX_COMPILER_LAUNCHER": ""}
    folder = str(data("extension"))
    return Recipe("extension", path=folder, defines=defines, outputs=[PROBE, NETWORK], wheel="python", env=env)


def _defines_for_torch(project: Project, toolkit: Toolkit) -> dict[str, str]:
    wanted, abi = project.settings.torch, project.settings.cxx11_abi
    torch = None if wanted is False else find_own_torch(project.cache)
    objection = torch.why_unfit_for_probe(toolkit.major) if torch else "torch is not installed"
    if objection and wanted:
        raise Error(f"torch=true, but {objection}.")
    if not torch:
        return {}
    if objection:
        console.warn(f"warning: the PyTorch operator is left out: {objection}. torch=false silences this.")
        return {}
    return {"PROBE_TORCH_DIR": torch.folder, "PROBE_CXX11_ABI": str(int(torch.cxx11_abi if abi is None else abi))}
