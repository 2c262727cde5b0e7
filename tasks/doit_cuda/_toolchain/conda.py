"""Packages from conda-forge, solved and installed by rattler."""

from __future__ import annotations

import asyncio
import json
import shutil
import tempfile
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import url2pathname

from .._core import console, fs, signals
from .._core.errors import Error
from .._project.project import Project
from . import condarc
from .store import CONDA_ENDINGS, Archive

try:
    import rattler
    from rattler.exceptions import SolverError
    from rattler.package_streaming import download_to_path
except ImportError as error:
    raise Error(f"conda-forge cannot be used: {error}.", "Run `pip install py-rattler`.") from None

_Result = TypeVar("_Result")
_ADVICE = "Name a mirror with CONDA_CHANNEL_ALIAS or in ~/.condarc, and a proxy with https_proxy."


class NotThere(Error):
    """The channel has no such package."""


def _finish(work: Coroutine[Any, Any, _Result], what: str) -> _Result:
    async def watched() -> _Result:
        task = asyncio.ensure_future(work)
        progress = console.Progress("conda-forge")
        progress.status = what
        while not (await asyncio.wait([task], timeout=0.1))[0]:
            signals.pause(0)
            progress.tick()
        progress.close()
        return task.result()

    try:
        return asyncio.run(watched())
    except (Error, OSError):
        raise
    except Exception as error:  # rattler's errors have no common base class
        problem = f"conda-forge: {what} failed: {str(error).strip()[:600]}"
        is_unknown = isinstance(error, SolverError)
        raise (NotThere(problem) if is_unknown else Error(problem, _ADVICE)) from None


def solve(project: Project, specs: Sequence[str]) -> list[Archive]:
    if project.settings.offline:
        raise Error(f"offline=true forbids looking up {specs[0]}.")
    condarc.export_proxies()
    work = rattler.solve(
        [condarc.channel()],
        specs,
        gateway=rattler.Gateway(cache_dir=project.writable_cache("repodata")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    return sorted(
        Archive(
            record.name.normalized,
            str(record.version),
            f"{record.subdir}/{record.file_name}",
            record.sha256.hex() if record.sha256 else "",
            record.size or 0,
            record.license or "",
        )
        for record in _finish(work, f"looking up {' '.join(specs)}")
    )


def solve_in(folder: Path, specs: Sequence[str]) -> list[Archive]:
    """One whole set from a folder of package_dir, which may be half copied, or hold an earlier download too."""

    async def work(channel: Path) -> list[rattler.RepoDataRecord]:
        listing = {}
        for path in folder.iterdir():
            if path.name.endswith(CONDA_ENDINGS):
                listing[path.name] = json.loads((await rattler.RepoDataRecord.from_package_archive(path)).to_json())
        fs.write(channel / "noarch/repodata.json", json.dumps({"packages": listing}))
        gateway = rattler.Gateway(cache_dir=channel / "cache")
        here = rattler.VirtualPackage.detect()
        return await rattler.solve([channel.as_uri()], specs, gateway=gateway, virtual_packages=here)

    try:
        with tempfile.TemporaryDirectory() as channel:
            records = _finish(work(Path(channel)), "reading")
    except Error as error:
        raise Error(
            f"{folder} does not hold a whole download: {error.args[0].partition(' failed: ')[2]}",
            "Copy it again, or fill it again with `doit download`.",
        ) from None
    return sorted(Archive.of(folder / record.file_name) for record in records)


def download(archives: Sequence[Archive], folder: Path) -> list[Path]:
    """From the channel as this site has it, so that a lock names no host."""
    condarc.export_proxies()
    channel = rattler.Channel(condarc.channel()).base_url.rstrip("/")

    async def one(archive: Archive, client: rattler.Client) -> Path:
        path = folder / archive.file_name
        with fs.replacing(path) as scratch:
            if channel.startswith("file://"):
                shutil.copyfile(url2pathname(f"{channel[7:]}/{archive.file}"), scratch)
            else:
                await download_to_path(client, f"{channel}/{archive.file}", scratch)
            archive.check(scratch)
        return path

    async def every() -> list[Path]:
        client = rattler.Client.default_client()
        return await asyncio.gather(*(one(archive, client) for archive in archives))

    return _finish(every(), "downloading")


def install(archives: Sequence[Path], prefix: Path) -> None:
    """Packages' own install scripts are never run."""
    unpacked = prefix / ".unpacked"

    async def work() -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(archive) for archive in archives]
        await rattler.install(records, prefix, cache_dir=unpacked, execute_link_scripts=False, show_progress=False)

    _finish(work(), "unpacking")
    fs.remove(unpacked)
