"""Packages from conda-forge, solved and installed by rattler."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .. import _console, _files, _signals
from .._errors import Error

try:
    import rattler
    from rattler.package_streaming import download_to_path
except ImportError as error:
    raise Error(f"conda-forge cannot be used: {error}.", "Run `pip install py-rattler`.") from None

_Result = TypeVar("_Result")


def _finish(work: Coroutine[Any, Any, _Result], what: str) -> _Result:
    async def watched() -> _Result:
        task = asyncio.ensure_future(work)
        progress = _console.Progress("conda-forge")
        progress.status = what
        while not (await asyncio.wait([task], timeout=0.1))[0]:
            _signals.pause(0)
            progress.tick()
        progress.close()
        return task.result()

    try:
        return asyncio.run(watched())
    except (Error, OSError):
        raise
    except Exception as error:  # rattler's errors have no common base class
        raise Error(f"conda-forge: {what} failed: {str(error).strip()[:600]}") from None


def solve(specs: Sequence[str], cache: Path) -> list[rattler.RepoDataRecord]:
    # CONDA_CHANNEL_ALIAS is conda's own way to name a mirror.
    alias = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    work = rattler.solve(
        [f"{alias}/conda-forge" if alias else "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    return _finish(work, f"looking up {' '.join(specs)}")


def describe(records: Sequence[rattler.RepoDataRecord]) -> str:
    size = sum(record.size or 0 for record in records) / 1e6
    licences = ", ".join(sorted({record.license for record in records if record.license}))
    return f"{len(records)} packages, {size:.0f} MB, from conda-forge. Licences: {licences}"


def download(records: Sequence[rattler.RepoDataRecord], folder: Path) -> list[Path]:
    async def one(record: rattler.RepoDataRecord, client: rattler.Client) -> Path:
        path = folder / record.file_name
        with _files.replacing(path) as scratch:
            await download_to_path(client, record.url, scratch)
            if record.sha256 and _files.sha256(scratch) != record.sha256.hex():
                raise Error(f"{record.file_name} arrived damaged: its checksum is wrong.", "Run again.")
        return path

    async def every() -> list[Path]:
        client = rattler.Client.default_client()
        return await asyncio.gather(*(one(record, client) for record in records))

    return _finish(every(), "downloading")


def install(archives: Sequence[Path], prefix: Path) -> None:
    """Packages' own install scripts are never run."""
    unpacked = prefix / ".unpacked"

    async def work() -> None:
        records = [await rattler.RepoDataRecord.from_package_archive(archive) for archive in archives]
        await rattler.install(records, prefix, cache_dir=unpacked, execute_link_scripts=False, show_progress=False)

    _finish(work(), "unpacking")
    _files.remove(unpacked)
