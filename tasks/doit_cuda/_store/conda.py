"""Solves, downloads and installs conda-forge's packages with rattler.

rattler and asyncio are slow to load, so each function imports them for itself.
"""

import shutil
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._core import console, fs, signals
from .._core.errors import Error
from .._project.lockfile import Archive
from .._project.project import Project
from . import condarc

ENDINGS = (".conda", ".tar.bz2")
_Result = TypeVar("_Result")


class NoSuchPackage(Error):
    """The channel has no package that meets the request."""


def _wait_for(coroutine: Coroutine[Any, Any, _Result], activity: str) -> _Result:
    """Runs rattler while showing progress and heeding Ctrl-C, and turns its exceptions into ours."""
    import asyncio

    async def run() -> _Result:
        task = asyncio.ensure_future(coroutine)
        progress = console.Progress("conda-forge")
        progress.status = activity
        while not task.done():
            await asyncio.wait([task], timeout=0.1)
            signals.pause(0)
            progress.tick()
        progress.close()
        return task.result()

    try:
        return asyncio.run(run())
    except (Error, OSError):
        raise
    except ImportError as error:
        raise Error(f"conda-forge cannot be used: {error}.", "Run `pip install py-rattler`.") from None
    except Exception as error:  # rattler's errors have no common base class
        from rattler.exceptions import SolverError

        problem = f"conda-forge: {activity} failed: {str(error).strip()[:600]}"
        if isinstance(error, SolverError):
            raise NoSuchPackage(problem) from None
        advice = "Name a mirror with CONDA_CHANNEL_ALIAS or in ~/.condarc, and a proxy with https_proxy."
        raise Error(problem, advice) from None


async def _solve(
    specs: Sequence[str], channels: Sequence[str] = (), cache: Path | None = None, packages: Sequence[Path] = ()
) -> list[Archive]:
    """Chooses among what the channels offer and the `packages` on disk."""
    import rattler

    on_disk = [await rattler.RepoDataRecord.from_package_archive(path) for path in packages]
    gateway = rattler.Gateway(cache_dir=cache)
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(channels, specs, gateway, additional_packages=on_disk, virtual_packages=system)
    return sorted(
        Archive(
            name=record.name.normalized,
            version=str(record.version),
            file=f"{record.subdir}/{record.file_name}",
            sha256=record.sha256.hex() if record.sha256 else "",
            size=record.size or 0,
            licence=record.license or "",
        )
        for record in records
    )


def solve(project: Project, specs: Sequence[str]) -> list[Archive]:
    if project.settings.offline:
        raise Error(f"offline=true forbids looking up {specs[0]}.")
    condarc.export_proxies()
    solving = _solve(specs, [condarc.find_channel()], project.writable_cache("repodata"))
    return _wait_for(solving, f"looking up {' '.join(specs)}")


def solve_in(folder: Path, specs: Sequence[str]) -> list[Archive]:
    """Finds a whole set of packages in a folder, which may be half copied or hold an earlier download too."""
    packages = [path for path in folder.iterdir() if path.name.endswith(ENDINGS)]
    try:
        return _wait_for(_solve(specs, packages=packages), "reading")
    except Error as error:
        reason = error.args[0].rpartition("reading failed: ")[2]
        advice = "Copy the folder again, or refill it with `doit download`."
        raise Error(f"{folder} does not hold a complete download: {reason}", advice) from None


def download(archives: Sequence[Archive], folder: Path) -> None:
    """Downloads from the channel as this site reaches it, so that a lock need name no host."""

    async def download_all() -> None:
        import asyncio
        from urllib.request import url2pathname

        import rattler
        from rattler.package_streaming import download_to_path

        channel = rattler.Channel(condarc.find_channel()).base_url.rstrip("/")
        urls = {folder / archive.file_name: f"{channel}/{archive.file}" for archive in archives}
        if channel.startswith("file://"):
            for path, url in urls.items():
                shutil.copyfile(url2pathname(url.removeprefix("file://")), path)
        else:
            client = rattler.Client.default_client()
            await asyncio.gather(*(download_to_path(client, url, path) for path, url in urls.items()))

    condarc.export_proxies()
    _wait_for(download_all(), "downloading")


def install(packages: Sequence[Path], prefix: Path) -> None:
    unpacked = prefix / ".unpacked"

    async def install_all() -> None:
        import rattler

        records = [await rattler.RepoDataRecord.from_package_archive(path) for path in packages]
        await rattler.install(records, prefix, cache_dir=unpacked, execute_link_scripts=False, show_progress=False)

    _wait_for(install_all(), "unpacking")
    fs.remove(unpacked)
