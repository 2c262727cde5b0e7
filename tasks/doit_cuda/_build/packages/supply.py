"""Supplies one of a recipe's packages: as the lock names it, or from the machine, package_dir or a download."""

import os
from pathlib import Path

from ..._core import fs
from ..._core.log import Log
from ..._project import lockfile
from ..._project.project import Project
from ..._store import conda, downloads
from ..._store.folders import make_shared
from ..._store.keys import digest_of
from ..._toolchain.toolkit import Toolkit
from ..plan import Build
from . import debian_relocation, package_download
from .package_files import PackageFiles, find_installed, find_nvml_in, find_unpacked
from .package_names import NVML, Package, look_up

_ARCHIVE_ENDINGS = (".deb", ".whl", *conda.ENDINGS)
# Raise it when unpacking leaves other files: each package is then unpacked again, in a new folder.
_FORMAT = 2


def supply_package(name: str, build: Build, log: Log) -> PackageFiles:
    project = build.project
    package = look_up(name, build.toolkit.release, has_sysroot=build.compilers.cxx.has_sysroot)
    entry = lock(name, build, log) if project.lock.in_force else None
    if entry:
        parent = _archives_dir(project) / digest_of(sorted(archive.sha256 for archive in entry.archives))[:12]
        archives = package_download.fetch_locked(package, entry.archives, parent, build, log)
    elif installed := find_installed(package, build):
        return installed
    else:
        archives = _find_archives(package, build)
        archives = archives or package_download.fetch_newest(package, _download_dir(package, build), build, log)
    return find_unpacked(package, _unpack(package, archives, project, log), build)


def needs_download(name: str, build: Build) -> bool:
    package = look_up(name, build.toolkit.release, has_sysroot=build.compilers.cxx.has_sysroot)
    return not (find_installed(package, build) or _find_archives(package, build))


def must_be_locked(name: str, toolkit: Toolkit) -> bool:
    """The toolkit's own NVML is locked with the toolkit."""
    return not (name == NVML and find_nvml_in(toolkit))


def lock(name: str, build: Build, log: Log) -> lockfile.Entry | None:
    """Returns the lock's entry, which is added if this run may do so."""
    if not must_be_locked(name, build.toolkit):
        return None
    package = look_up(name, build.toolkit.release)
    key = lockfile.package_key(name, build.toolkit.release)
    return build.project.lock.get_or_add("packages", key, lambda: package_download.resolve(package, build, log))


def carry(name: str, build: Build, package_dir: Path, log: Log, *, has_sysroot: bool) -> None:
    """Puts the archives into package_dir, for a machine with no network."""
    package = look_up(name, build.toolkit.release, has_sysroot=has_sysroot)
    if build.project.lock.in_force:
        if entry := lock(name, build, log):
            package_download.fetch_locked(package, entry.archives, package_dir, build, log)
    elif not _archives_in(package_dir, package):
        package_download.fetch_newest(package, package_dir, build, log)


def _archives_dir(project: Project) -> Path:
    return project.writable_cache("packages") / "archives"


def _download_dir(package: Package, build: Build) -> Path:
    """apt brings only what the system lacks, so its download is for one set of installed packages."""
    cache = build.project.cache
    system = [package.sources, build.toolkit.release, os.uname().machine, cache.digest("/etc/os-release")]
    installed = cache.digest("/var/lib/dpkg/status")[:12] if package.sources[0].manager == "apt" else "any"
    return _archives_dir(build.project) / digest_of(system)[:12] / installed


def _archives_in(folder: Path, package: Package) -> list[Path]:
    paths = {path for pattern in (f"{package.name}/*", *package.loose_archives) for path in folder.glob(pattern)}
    return sorted(path for path in paths if path.name.endswith(_ARCHIVE_ENDINGS))


def _find_archives(package: Package, build: Build) -> list[Path]:
    project, downloaded = build.project, _download_dir(package, build)
    folders = [project.package_dir] if project.settings.package_dir else []
    folders.append(downloaded)
    if project.settings.offline:  # better an older download than none
        folders += downloaded.parent.glob("*")
    return next(filter(None, (_archives_in(folder, package) for folder in folders)), [])


def _unpack(package: Package, archives: list[Path], project: Project, log: Log) -> Path:
    """A package is unpacked in one place for all projects, so that a build against it can be restored anywhere."""

    def fill(folder: Path) -> None:
        advice = "Remove it and run again, or fill package_dir again with `doit download`."
        downloads.unpack(archives, folder, advice=advice)
        if debs := [path for path in archives if path.suffix == ".deb"]:
            debian_relocation.relocate(folder, debs, log)
        fs.save(folder / ".files.json", [str(folder), fs.folders(folder)])

    def is_intact(folder: Path) -> bool:
        """conda writes the folder's path into some files, so a cache that was moved is unpacked again."""
        path, names_in = fs.load(folder / ".files.json") or ("", {})
        try:
            has_all_files = all(set(names) <= set(os.listdir(folder / part)) for part, names in names_in.items())
        except OSError:
            return False
        return has_all_files and path == str(folder)

    digest = digest_of([_FORMAT, sorted(project.cache.digests(archives).values())])
    return make_shared(project, "packages", f"{package.name}-{digest[:16]}", fill, is_intact)
