"""Toolkits and compilers, each unpacked once for all projects, in a folder that is named by its archives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import _lazy
from .._core import console, fs
from .._core.errors import Error
from .._core.locks import Lock
from .._project import lockfile
from .._project.project import Project

COMPLETE = ".complete"
CONDA_ENDINGS = (".conda", ".tar.bz2")


class Archive(NamedTuple):
    name: str
    version: str
    #: Below the channel, as in linux-64/NAME-VERSION-BUILD.conda; for apt, the file's name.
    file: str
    sha256: str
    size: int = 0
    licence: str = ""

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file)

    @classmethod
    def of(cls, path: Path) -> Archive:
        name, version, *_ = (*path.name.split("_"), "") if path.suffix == ".deb" else (path.name, "")
        return cls(name, version, path.name, fs.sha256(path), path.stat().st_size)

    def check(self, path: Path) -> None:
        if self.sha256 and (found := fs.sha256(path)) != self.sha256:
            raise Error(
                f"{self.file_name} is refused: its SHA-256 is {found}, and should be {self.sha256}.",
                f"Run again in case it arrived damaged. If {lockfile.NAME} names it, either was changed since.",
            )


def as_entry(archives: Iterable[Archive], **more: str) -> lockfile.Entry:
    return {**more, "machine": os.uname().machine, "archives": [archive._asdict() for archive in archives]}


def locked(entry: lockfile.Entry) -> list[Archive]:
    try:
        archives = [Archive(**each) for each in entry["archives"]]
        if entry["machine"] != os.uname().machine:
            raise Error(f"{lockfile.NAME} names packages for {entry['machine']}.", "Keep a lock for each kind of CPU.")
    except (KeyError, TypeError) as error:
        raise lockfile.damaged(f"{type(error).__name__}: {error}") from None
    if not archives or not all(isinstance(each.sha256, str) and each.sha256 and each.file for each in archives):
        raise lockfile.damaged("a package has no file or hash")
    return archives


def describe(archives: Sequence[Archive]) -> str:
    size = sum(archive.size for archive in archives) / 1e6
    licences = ", ".join(sorted({archive.licence for archive in archives if archive.licence}))
    return f"{len(archives)} packages, {size:.0f} MB, from conda-forge. Licences: {licences}"


def folders(project: Project, kind: str) -> list[Path]:
    """The shared one may be read-only, and still hold what an administrator put there."""
    return [project.shared_cache / kind, project.work / ".cache" / kind]


def digest(archives: Iterable[Archive]) -> str:
    return fs.digest(ascii(sorted(archive.sha256 for archive in archives)).encode())[:12]


def find(project: Project, kind: str, pattern: str) -> Path | None:
    """The one that was unpacked first, so that a later download changes no build."""
    markers = [marker for folder in folders(project, kind) for marker in folder.glob(f"{pattern}/{COMPLETE}")]
    return min(markers, key=lambda marker: marker.stat().st_mtime).parent if markers else None


def carried(project: Project, pattern: str) -> list[Path]:
    """The folders in package_dir that `doit download` filled, newest first."""
    if not project.settings.package_dir or project.downloading:
        return []
    return sorted((project.root / project.settings.package_dir).glob(pattern), reverse=True)


def at_hand(project: Project, archives: Sequence[Archive]) -> dict[Archive, Path]:
    """Those that package_dir holds."""
    files = {path.name: path for pattern in ("*", "*/*") for path in carried(project, pattern)}
    found = {archive: files[archive.file_name] for archive in archives if archive.file_name in files}
    for archive, path in found.items():
        archive.check(path)
    return found


def gather(project: Project, archives: Sequence[Archive], folder: Path, what: str) -> list[Path]:
    """Their files: from package_dir, or else downloaded into `folder` unless they are there already."""
    found = at_hand(project, archives)
    for archive in archives:
        path = folder / archive.file_name
        if archive not in found and path.is_file() and fs.sha256(path) == archive.sha256:
            found[archive] = path
    if missing := [archive for archive in archives if archive not in found]:
        if project.settings.offline:
            raise Error(
                f"{missing[0].file_name} is needed, and offline=true forbids downloading it.",
                "Bring it with `doit download` and package_dir=FOLDER.",
            )
        console.say(f"Downloading {what}: {describe(missing)}")
        found |= zip(missing, _lazy.conda.download(missing, folder), strict=True)
    return list(found.values())


def unpack(
    project: Project, kind: str, label: str, archives: Sequence[Archive], what: str, finish: Callable[[Path], None]
) -> Path:
    """`finish` adds to the new folder what its packages lack."""
    name = f"{label}-{digest(archives)}"
    if found := find(project, kind, name):
        return found
    folder = project.writable_cache(kind)
    folder.mkdir(parents=True, exist_ok=True)
    prefix, scratch = folder / name, folder / f".{name}.download"
    with Lock(folder / f".{name}.lock", f"another download of {label}"):
        if not (prefix / COMPLETE).exists():  # whoever held the lock may have brought it
            try:
                files = gather(project, archives, scratch, what)
                fs.remove(prefix)
                _lazy.conda.install(files, prefix)
            finally:
                fs.remove(scratch)
            finish(prefix)
            (prefix / COMPLETE).touch()
    return prefix
