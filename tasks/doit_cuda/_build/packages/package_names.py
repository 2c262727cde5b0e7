"""What a name in a recipe's `packages` stands for at apt, pip and conda-forge."""

import glob
import re
from typing import Literal, NamedTuple

from ..._core import fs

BOOST, NVML = "boost-program-options", "nvml"
BOOST_HEADER = "boost/program_options.hpp"
Manager = Literal["apt", "pip", "conda"]


class Source(NamedTuple):
    manager: Manager
    #: The package as that manager names it.
    spec: str


class Package(NamedTuple):
    #: This also names the package's folder in the cache and in package_dir.
    name: str
    #: Where the package may be had, in the order in which they are tried.
    sources: list[Source]
    #: What the user could install in its place.
    advice: str
    #: The patterns of its archives, when those lie loose in package_dir.
    loose_archives: tuple[str, ...] = ()
    #: The patterns of files that a usable archive must hold.
    required_files: tuple[str, ...] = ()

    @property
    def conda_first(self) -> list[Source]:
        return sorted(self.sources, key=lambda source: source.manager != "conda")


def look_up(name: str, cuda_release: str, *, has_sysroot: bool = False) -> Package:
    """A compiler with a C library of its own needs conda-forge's builds."""
    package = _look_up_for_any_compiler(name, cuda_release)
    if not has_sysroot or name == NVML or ":" in name:
        return package
    return package._replace(name=f"{package.name}-conda", sources=package.conda_first, loose_archives=())


def _look_up_for_any_compiler(name: str, cuda_release: str) -> Package:
    if name in (BOOST, "libboost-program-options-dev"):
        return Package(
            BOOST,
            [Source("apt", "libboost-program-options-dev"), Source("conda", "libboost-devel")],
            "libboost-program-options-dev (Debian, Ubuntu), boost-devel and boost-static (Red Hat, Fedora), "
            "libboost_program_options-devel (SUSE) or boost (Arch)",
            loose_archives=("libboost*",),
            required_files=(BOOST_HEADER, "libboost_program_options.*"),
        )
    if name == NVML:
        major = cuda_release.split(".")[0]
        wheel = "nvidia-nvml-dev" if int(major) >= 13 else f"nvidia-nvml-dev-cu{major}"
        return Package(
            NVML,
            [Source("pip", f"{wheel}=={cuda_release}.*"), Source("conda", f"cuda-nvml-dev {cuda_release}.*")],
            f"cuda-nvml-dev-{cuda_release.replace('.', '-')} (NVIDIA's repository)",
            loose_archives=("nvidia_nvml_dev*", "cuda-nvml-dev*"),
            required_files=("nvml.h",),
        )
    manager, _, spec = name.rpartition(":")
    if manager:
        sources = [Source("apt" if manager == "apt" else "conda", spec)]
    else:
        sources = [Source("apt", spec), *(Source("conda", guess) for guess in _guess_conda_names(spec))]
    folder_name = fs.safe_name(spec).replace(" ", "").replace("*", "").replace(",", "_")
    return Package(folder_name, sources, spec, (f"{glob.escape(spec)}_*", f"{glob.escape(spec)}-[0-9]*"))


def _guess_conda_names(debian_name: str) -> list[str]:
    """Debian's zlib1g-dev is conda-forge's zlib, and its libfmt-dev is fmt."""
    if not debian_name.endswith("-dev"):
        return [debian_name]
    stem = debian_name.removesuffix("-dev")
    unversioned = re.sub(r"-?\d[\d.]*[a-z]?$", "", stem)
    short = "openssl" if unversioned == "libssl" else unversioned.removeprefix("lib")
    return list(dict.fromkeys([debian_name, f"{unversioned}-devel", short, stem, unversioned]))
