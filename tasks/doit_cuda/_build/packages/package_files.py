"""Finds a package's headers and libraries: among those that are installed, or in its unpacked archives."""

import glob
import os
from pathlib import Path
from typing import NamedTuple

from ..._core import fs, process
from ..._core.errors import Error
from ..._toolchain.toolkit import Toolkit
from ..plan import Build
from .package_names import BOOST_HEADER, NVML, Package
from .package_programs import list_programs


class PackageFiles(NamedTuple):
    #: When one of these files goes, the package is looked for again.
    key_files: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    libs: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()


def find_nvml_in(toolkit: Toolkit) -> PackageFiles | None:
    header = toolkit.include / "nvml.h"
    return PackageFiles((str(header),)) if header.is_file() else None


def find_installed(package: Package, build: Build) -> PackageFiles | None:
    if package.name == NVML:
        return find_nvml_in(build.toolkit)
    if BOOST_HEADER in package.required_files:
        return _find_installed_boost(build)
    manager, name = package.sources[0]
    if manager != "apt" or build.compilers.cxx.has_sysroot:
        return None
    status = process.capture(["dpkg-query", "--show", "--showformat=${db:Status-Status}", "--", name])
    file_lists = glob.glob(f"/var/lib/dpkg/info/{glob.escape(name)}[.:]*list")
    return PackageFiles(tuple(file_lists)) if status.text == "installed" else None


def _find_installed_boost(build: Build) -> PackageFiles | None:
    prefixes = []
    if not build.compilers.supplied_folder:
        for variable in ("BOOST_ROOT", "Boost_ROOT", "CMAKE_PREFIX_PATH", "CONDA_PREFIX"):
            prefixes += [part for part in os.environ.get(variable, "").split(":") if part]
    # Another compiler than the system's (conda's, a module's) may not look in /usr.
    if os.path.realpath(build.compilers.cxx.path).startswith(("/usr/", "/opt/rh/")):
        prefixes += ["/usr/local", "/usr"]
    for prefix in prefixes:
        header = os.path.join(prefix, "include", BOOST_HEADER)
        libraries = _glob_in_libs(prefix, "libboost_program_options.[as]*")
        if os.path.isfile(header) and libraries:
            return _describe_boost(prefix, (header, libraries[0]), build)
    return None


def _glob_in_libs(prefix: str, pattern: str) -> list[str]:
    folders = ("lib", "lib64", "lib/*-linux-gnu")
    return sorted(path for folder in folders for path in glob.glob(f"{glob.escape(prefix)}/{folder}/{pattern}"))


def _describe_boost(prefix: str, key_files: tuple[str, ...], build: Build) -> PackageFiles:
    """Where only the shared library exists, a project that insists on the static one is given the shared."""
    configs = _glob_in_libs(prefix, "cmake/Boost-*/BoostConfig.cmake")
    if _glob_in_libs(prefix, "libboost_program_options.a") or not configs:
        return PackageFiles(key_files, () if prefix == "/usr" else (prefix,))
    wrapper = build.deps_dir / "shared-boost"
    for name, line in (("BoostConfig.cmake", "set(Boost_USE_STATIC_LIBS OFF)\n"), ("BoostConfigVersion.cmake", "")):
        fs.write(wrapper / name, f"{line}include([==[{os.path.dirname(configs[-1])}/{name}]==])\n")
    # conda's Boost needs the newer C++ library that lies beside it.
    libs = () if prefix == "/usr" else tuple(map(os.path.dirname, _glob_in_libs(prefix, "libstdc++.so")))
    return PackageFiles(key_files, (str(wrapper), prefix), libs=libs)


def find_unpacked(package: Package, folder: Path, build: Build) -> PackageFiles:
    # Debian's packages, NVIDIA's conda packages and NVIDIA's wheels each have their files one level further down.
    prefixes = [str(path) for pattern in ("usr", "targets/*", "nvidia/*") for path in folder.glob(pattern)]
    prefixes.append(str(folder))
    patterns = ("include", "include/*-linux-gnu")  # Debian keeps the headers that depend on the CPU apart
    includes = tuple(str(path) for prefix in prefixes for pattern in patterns for path in Path(prefix).glob(pattern))
    required = []
    for pattern in package.required_files:
        paths = [path for include in includes for path in glob.glob(f"{glob.escape(include)}/{pattern}")]
        paths += [path for prefix in prefixes for path in _glob_in_libs(prefix, pattern)]
        if not paths:
            advice = "Fill package_dir again with `doit download`."
            raise Error(f"the archives of {package.name} lack {pattern}.", advice)
        required.append(paths[0])
    key_files = (str(folder), *required)
    if package.name == NVML:
        return PackageFiles(key_files, includes=includes)
    if BOOST_HEADER in package.required_files:
        return _describe_boost(required[0].removesuffix(f"/include/{BOOST_HEADER}"), key_files, build)
    libraries = [path for prefix in prefixes for path in _glob_in_libs(prefix, "lib*.[as]*")]
    libs = tuple(sorted(set(map(os.path.dirname, libraries))))
    return PackageFiles(key_files, tuple(prefixes), includes, libs, list_programs(package, folder))
