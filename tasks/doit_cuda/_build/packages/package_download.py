"""Downloads a package's archives without root: with apt, with pip, or from conda-forge."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ..._core import fs, process
from ..._core.cache_folder import unique_name_in
from ..._core.errors import Error
from ..._core.log import Log
from ..._core.text import spell_size
from ..._project.lockfile import Archive, Entry
from ..._store import conda, downloads
from ..._store.folders import scratch_folder
from ..plan import Build
from .package_names import Package, Source

_APT = ["apt-get", "-q", "-oAcquire::Retries=0", "-oAcquire::http::Timeout=20", "-oDebug::NoLocking=1"]
_APT_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")


def _download_with_apt(spec: str, folder: Path, log: Log) -> None:
    """`spec` is a name, which brings what the system lacks for it too, or else several words NAME=VERSION."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise Error("this system has no apt.")
    env = {**os.environ, "LC_ALL": "C"}

    def download(apt: list[str]) -> None:
        names = spec.split()
        if "=" not in spec:
            plan = process.capture(
                [*apt, "install", "--simulate", "--reinstall", "--no-install-recommends", spec], env=env
            )
            names = re.findall(r"^Inst (\S+)", plan.text, re.M)
            if not names:
                raise Error(plan.complaint)
        result = log.attempt([*apt, "download", *names], cwd=folder, env=env, timeout=3600)
        if result.code:
            raise Error(result.complaint)

    with suppress(Error):
        return download([*_APT, "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="])
    # The system's lists may be absent, as in a container, or too old. We fetch our own, with none of its hooks.
    with scratch_folder(folder.with_suffix(".apt")) as state:
        for part in ("lists/partial", "archives/partial"):
            (state / part).mkdir(parents=True)
        (state / "apt.conf").write_text("".join(f"#clear APT::Update::{hook};\n" for hook in _APT_HOOKS))
        apt = [*_APT, "-c", f"{state}/apt.conf", f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}"]
        log.attempt([*apt, "update"], env=env, timeout=300)
        return download(apt)


def _download_with_pip(requirement: str, folder: Path, log: Log) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--retries=1"]
    result = log.attempt([*command, "--disable-pip-version-check", "--dest", folder, requirement], timeout=3600)
    if result.code:
        raise Error(result.complaint)


def _solve_with_conda(spec: str, build: Build) -> list[Archive]:
    specs = [spec]
    if re.match(r"cuda-|libcu|libnv|libnpp|nccl|cudnn", spec):  # NVIDIA's libraries must match the toolkit
        specs.append(f"cuda-version {build.toolkit.release}.*")
    return conda.solve(build.project, specs)


def _download_from_any(package: Package, folder: Path, build: Build, log: Log) -> None:
    """Fills an empty folder from the first source that has the package."""
    failures: dict[str, str] = {}
    for manager, spec in [] if build.project.settings.offline else package.sources:
        try:
            if manager == "apt":
                _download_with_apt(spec, folder, log)
            elif manager == "pip":
                _download_with_pip(spec, folder, log)
            else:
                downloads.fetch_from_conda(build.project, _solve_with_conda(spec, build), folder, package.name)
        except Error as error:
            failures.setdefault(manager, f"{manager}: {error}")
            fs.remove(folder)
            folder.mkdir()
            continue
        size = sum(path.stat().st_size for path in folder.iterdir())
        log.say(f"downloaded {package.name} with {manager} ({spec}, {spell_size(size)})")
        return
    raise Error(
        f"{build.name} needs {package.name}, which is not installed and could not be downloaded.",
        *(failures.values() or ["offline=true forbids downloading."]),
        f"Install {package.advice}, or bring it with `doit download` and package_dir=FOLDER.",
    )


def fetch_newest(package: Package, parent: Path, build: Build, log: Log) -> list[Path]:
    """Puts the archives in a folder of the package's name, all or none, and returns them."""
    folder = parent / package.name
    with scratch_folder(unique_name_in(parent)) as scratch:
        _download_from_any(package, scratch, build, log)
        try:
            scratch.rename(folder)
        except OSError:
            if not folder.is_dir():  # or else another recipe or project has just downloaded the same
                raise
    return sorted(folder.iterdir())


def fetch_locked(package: Package, archives: Sequence[Archive], parent: Path, build: Build, log: Log) -> list[Path]:
    """Puts exactly these archives in a folder of the package's name, and returns them."""
    if archives[0].file.endswith(conda.ENDINGS):
        return downloads.fetch_from_conda(build.project, archives, parent / package.name, package.name)

    def download(missing: Sequence[Archive], folder: Path) -> None:
        spec = " ".join(f"{archive.name}={unquote(archive.version)}" for archive in missing)
        _download_from_any(package._replace(sources=[Source("apt", spec)], advice=spec), folder, build, log)

    return downloads.fetch(build.project, archives, parent / package.name, download)


def resolve(package: Package, build: Build, log: Log) -> Entry:
    """Returns the archives that a package is today, for the lock.

    conda-forge comes first, as it keeps old versions and serves every distribution.
    """
    for manager, spec in package.sources:
        if manager == "conda":
            with suppress(conda.NoSuchPackage):
                return Entry(archives=_solve_with_conda(spec, build))
    with tempfile.TemporaryDirectory() as scratch:  # apt's archives must be downloaded to know their checksums
        return Entry(archives=list(map(_describe_archive, fetch_newest(package, Path(scratch), build, log))))


def _describe_archive(path: Path) -> Archive:
    name, version = path.name.split("_")[:2] if path.suffix == ".deb" else (path.name, "")
    return Archive(name, version, path.name, fs.sha256(path), path.stat().st_size)
