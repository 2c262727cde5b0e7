"""Supplies a recipe's packages: from the machine, from package_dir, or downloaded."""

from __future__ import annotations

import glob
import os
import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .. import _lazy
from .._core import fs, process
from .._core.errors import Error
from .._core.locks import Lock
from .._core.log import Log
from .._project import lockfile
from .._toolchain import store
from . import deps, download
from .plan import Build

_ARCHIVES = (".deb", ".whl", ".conda", ".tar.bz2")
_BOOST_HEADER = "boost/program_options.hpp"


class Supplied(NamedTuple):
    """Where the build finds a package. When a file in `evidence` goes, it is looked for again."""

    evidence: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    libs: tuple[str, ...] = ()


class Package(NamedTuple):
    name: str
    #: Each downloader that may have it, with its name there, in the order they are tried.
    sources: list[tuple[str, str]]
    installed: Callable[[Build], Supplied | None]
    #: Files that a usable archive must hold.
    marks: tuple[str, ...] = ()
    #: Its archives, when they lie loose in package_dir.
    loose: tuple[str, ...] = ()
    advice: str = ""


def lookup(name: str, release: str, *, has_sysroot: bool) -> Package:
    """`release` is the toolkit's, such as 13.0. A compiler with its own C library needs conda-forge's builds."""
    package = _lookup(name, release)
    if not has_sysroot or name == "nvml" or ":" in name:
        return package
    return package._replace(name=f"{package.name}-conda", sources=_conda_first(package), loose=())


def _conda_first(package: Package) -> list[tuple[str, str]]:
    return sorted(package.sources, key=lambda source: source[0] != "conda")


def _conda_names(name: str) -> list[str]:
    """Debian's zlib1g-dev is conda-forge's zlib, and its libfmt-dev is fmt."""
    if not name.endswith("-dev"):
        return [name]
    stem = name.removesuffix("-dev")
    plain = re.sub(r"-?\d[\d.]*[a-z]?$", "", stem)
    short = {"libssl": "openssl"}.get(plain, plain.removeprefix("lib"))
    return list(dict.fromkeys([name, f"{plain}-devel", short, stem, plain]))


def _lookup(name: str, release: str) -> Package:
    if name in ("boost-program-options", "libboost-program-options-dev"):
        return Package(
            "boost-program-options",
            [("apt", "libboost-program-options-dev"), ("conda", "libboost-devel")],
            _installed_boost,
            (_BOOST_HEADER, "libboost_program_options.*"),
            ("libboost*",),
            "libboost-program-options-dev (Debian, Ubuntu), boost-devel and boost-static (Red Hat, Fedora), "
            "libboost_program_options-devel (SUSE) or boost (Arch)",
        )
    if name == "nvml":
        major = release.split(".")[0]
        wheel = "nvidia-nvml-dev" if int(major) >= 13 else f"nvidia-nvml-dev-cu{major}"
        return Package(
            name,
            [("pip", f"{wheel}=={release}.*"), ("conda", f"cuda-nvml-dev {release}.*")],
            _installed_nvml,
            ("nvml.h",),
            ("nvidia_nvml_dev*", "cuda-nvml-dev*"),
            f"cuda-nvml-dev-{release.replace('.', '-')} (NVIDIA's repository)",
        )
    kind, _, bare = name.rpartition(":")
    sources = [(kind, bare)] if kind else [("apt", bare), *(("conda", each) for each in _conda_names(bare))]
    return Package(
        fs.safe_name(bare).replace(" ", "").replace("*", "").replace(",", "_"),
        sources,
        lambda build: _installed_deb(bare) if kind in ("", "apt") and not build.toolchain.cxx.has_sysroot else None,
        loose=(f"{glob.escape(bare)}_*", f"{glob.escape(bare)}-[0-9]*"),
        advice=bare,
    )


def _installed_deb(name: str) -> Supplied | None:
    status = process.capture(["dpkg-query", "--show", "--showformat=${db:Status-Status}", "--", name])
    lists = glob.glob(f"/var/lib/dpkg/info/{glob.escape(name)}[.:]*list")
    return Supplied(tuple(lists)) if status.text == "installed" else None


def _installed_nvml(build: Build) -> Supplied | None:
    header = build.toolkit.include / "nvml.h"
    return Supplied((str(header),)) if header.is_file() else None


def _installed_boost(build: Build) -> Supplied | None:
    variables = ("BOOST_ROOT", "Boost_ROOT", "CMAKE_PREFIX_PATH", "CONDA_PREFIX")
    named = [part for variable in variables for part in os.environ.get(variable, "").split(":") if part]
    # Another compiler than the system's (conda's, a module's) may not look in /usr.
    system = os.path.realpath(build.toolchain.cxx.path).startswith(("/usr/", "/opt/rh/"))
    named = [] if build.toolchain.prefix else named
    for prefix in [*named, *(["/usr/local", "/usr"] if system else [])]:
        header = os.path.join(prefix, "include", _BOOST_HEADER)
        if os.path.isfile(header) and (libraries := _in_libs(prefix, "libboost_program_options.[as]*")):
            return _boost_in(prefix, (header, libraries[0]), build)
    return None


def _in_libs(prefix: str, pattern: str) -> list[str]:
    folders = ("lib", "lib64", "lib/*-linux-gnu")
    return sorted(path for folder in folders for path in glob.glob(f"{glob.escape(prefix)}/{folder}/{pattern}"))


def _boost_in(prefix: str, evidence: tuple[str, ...], build: Build) -> Supplied:
    """Where only the shared library exists, a project that insists on the static one is given the shared."""
    configs = _in_libs(prefix, "cmake/Boost-*/BoostConfig.cmake")
    if _in_libs(prefix, "libboost_program_options.a") or not configs:
        return Supplied(evidence, () if prefix == "/usr" else (prefix,))
    detour = build.deps_dir / "shared-boost"
    for name, line in (("BoostConfig.cmake", "set(Boost_USE_STATIC_LIBS OFF)\n"), ("BoostConfigVersion.cmake", "")):
        fs.write(detour / name, f"{line}include([==[{os.path.dirname(configs[-1])}/{name}]==])\n")
    # conda's Boost needs the newer C++ library that lies beside it.
    libs = () if prefix == "/usr" else tuple(map(os.path.dirname, _in_libs(prefix, "libstdc++.so")))
    return Supplied(evidence, (str(detour), prefix), libs=libs)


def carried(package: Package, folder: Path) -> list[Path]:
    found = (path for pattern in (f"{package.name}/*", *package.loose) for path in folder.glob(pattern))
    return sorted({path for path in found if path.name.endswith(_ARCHIVES)})


def lock(name: str, build: Build, log: Log) -> lockfile.Entry | None:
    """From conda-forge if it is there, as that keeps old versions and serves every distribution."""
    package = _lookup(name, build.toolkit.release)
    if name == "nvml" and package.installed(build):
        return None
    return build.project.lock.settle(
        "packages",
        deps.lock_key(name, build.toolkit),
        lambda: download.resolve(package.name, _conda_first(package), build, log),
    )


def supply(name: str, build: Build, log: Log) -> Supplied:
    project = build.project
    package = lookup(name, build.toolkit.release, has_sysroot=build.toolchain.cxx.has_sysroot)
    if entry := lock(name, build, log) if project.lock.in_force else None:
        locked = store.locked(entry)
        folder = project.writable_cache("packages") / "archives" / store.digest(locked)
        archives = download.exactly(package.name, locked, folder, build, log)
    elif installed := package.installed(build):
        return installed
    else:
        folder = _download_folder(package, build)
        archives = _at_hand(package, build) or download.fetch(
            package.name, package.sources, package.advice, folder, build, log
        )
    # Unpacked once for all projects, and in one place, so that a build against it can be restored anywhere.
    contents = sorted(project.cache.digest(str(archive)) for archive in archives)
    prefix = project.writable_cache("packages") / f"{package.name}-{fs.digest(ascii(contents).encode())[:12]}"
    prefix.mkdir(parents=True, exist_ok=True)
    listing = prefix.with_name(f"{prefix.name}.json")
    if not _is_whole(prefix, listing):
        with Lock(prefix.with_name(f"{prefix.name}.lock"), f"another doit that unpacks {package.name}"):
            if not _is_whole(prefix, listing):
                listing.unlink(missing_ok=True)
                fs.remove(prefix)
                _unpack(archives, prefix, log)
                fs.save(listing, [str(prefix), fs.folders(prefix)])
    return _describe(package, prefix, build)


def _is_whole(prefix: Path, listing: Path) -> bool:
    """conda writes the prefix into some files, so a cache that was moved is unpacked again."""
    place, folders = fs.load(listing) or ("", {})
    try:
        return place == str(prefix) and all(
            set(names) <= set(os.listdir(prefix / each)) for each, names in folders.items()
        )
    except OSError:
        return False


def is_here(name: str, build: Build) -> bool:
    """Whether it can be had with no download."""
    package = lookup(name, build.toolkit.release, has_sysroot=build.toolchain.cxx.has_sysroot)
    return bool(package.installed(build) or _at_hand(package, build))


def _download_folder(package: Package, build: Build) -> Path:
    """apt brings only what the system lacks, so its download is for one set of installed packages."""
    cache = build.project.cache
    system = [package.sources, build.toolkit.release, os.uname().machine, cache.digest("/etc/os-release")]
    installed = cache.digest("/var/lib/dpkg/status")[:12] if package.sources[0][0] == "apt" else "any"
    return build.project.writable_cache("packages") / "archives" / fs.digest(ascii(system).encode())[:12] / installed


def _at_hand(package: Package, build: Build) -> list[Path]:
    project, folder = build.project, _download_folder(package, build)
    places = [project.root / project.settings.package_dir] if project.settings.package_dir else []
    places.append(folder)
    if project.settings.offline:  # better an older download than none
        places += [*folder.parent.glob("*"), *project.work.glob(".packages/*")]
    return next(filter(None, (carried(package, place) for place in places)), [])


def _unpack(archives: list[Path], prefix: Path, log: Log) -> None:
    prefix.mkdir(exist_ok=True)
    advice = "Remove it and run again, or fill package_dir again with `doit download`."
    for archive in archives:
        if archive.suffix == ".deb":
            if not shutil.which("dpkg-deb"):
                raise Error(
                    f"cannot unpack {archive}: dpkg-deb is missing.", "Run `doit download` on a system like this one."
                )
            log.run(["dpkg-deb", "--extract", archive, prefix], f"cannot unpack {archive}", advice)
        elif archive.suffix == ".whl":
            try:
                with zipfile.ZipFile(archive) as wheel:
                    wheel.extractall(prefix)
            except zipfile.BadZipFile as error:
                raise Error(f"cannot unpack {archive}: {error}.", advice) from None
    if packed := [archive for archive in archives if archive.name.endswith((".conda", ".tar.bz2"))]:
        _lazy.conda.install(packed, prefix)


def _describe(package: Package, prefix: Path, build: Build) -> Supplied:
    patterns = ("usr", "targets/*", "nvidia/*", ".")
    roots = [str(root) for pattern in patterns for root in (prefix.glob(pattern) if pattern != "." else [prefix])]
    includes = tuple(f"{root}/include" for root in roots if os.path.isdir(f"{root}/include"))
    evidence = [str(prefix)]
    for mark in package.marks:
        found = [path for folder in includes for path in glob.glob(f"{glob.escape(folder)}/{mark}")]
        found += [path for root in roots for path in _in_libs(root, mark)]
        if not found:
            raise Error(f"the archives of {package.name} lack {mark}.", "Fill package_dir again with `doit download`.")
        evidence.append(found[0])
    if package.name == "nvml":
        return Supplied(tuple(evidence), includes=includes)
    if _BOOST_HEADER in package.marks:
        return _boost_in(evidence[1].removesuffix(f"/include/{_BOOST_HEADER}"), tuple(evidence), build)
    libraries = [path for root in roots for path in _in_libs(root, "lib*.[as]*")]
    _mend_links(libraries, prefix)
    return Supplied(tuple(evidence), tuple(roots), includes, tuple(sorted(set(map(os.path.dirname, libraries)))))


def _mend_links(libraries: list[str], prefix: Path) -> None:
    """A -dev package links libfoo.so to a file of the runtime package, which may be installed already."""
    for link in libraries:
        if not os.path.exists(link):
            target = os.path.join(os.path.dirname(link), os.readlink(link))
            for candidate in (f"{prefix}{target}", target.removeprefix(str(prefix))):
                if os.path.exists(candidate):
                    os.unlink(link)
                    os.symlink(candidate, link)
                    break
