"""A recipe's `url`: a tar or zip file, known by its checksum."""

from __future__ import annotations

import http.client
import shutil
import urllib.request
from pathlib import Path

from .._core import console, fs
from .._core.errors import Error
from .._core.log import Log
from .._core.process import capture
from .._project.recipe import leaves
from .plan import Build

_PATIENCE = 60  # seconds of silence from the server


def carried(build: Build) -> Path | None:
    """Its place in package_dir."""
    folder = build.project.settings.package_dir
    return build.project.root / folder / "sources" / (build.recipe.sha256 or "").lower() if folder else None


def fetch(build: Build, url: str, log: Log) -> Path:
    """A file with the recipe's checksum."""
    checksum = (build.recipe.sha256 or "").lower()
    kept = build.project.writable_cache("sources") / checksum
    for path in filter(None, (carried(build), kept)):
        if path.is_file() and fs.sha256(path) == checksum:
            return path
    shown = console.redact(url)
    if build.project.settings.offline and not url.startswith(("/", "file://")):
        raise Error(f"cannot download {shown}: offline=true.", "Bring it with `doit download` and package_dir=FOLDER.")
    with fs.replacing(kept) as scratch:
        with open(scratch, "wb") as file:
            try:
                with urllib.request.urlopen(Path(url).as_uri() if url[0] == "/" else url, timeout=_PATIENCE) as source:
                    shutil.copyfileobj(source, file)
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise Error(f"cannot download {shown}: {error}.", f"Check url in recipe {build.name}.") from None
        if (found := fs.sha256(scratch)) != checksum:
            raise Error(f"{shown} has the sha256 {found}, not {checksum}.", "Find out why, before you change sha256.")
    log.say(f"downloaded {shown} ({kept.stat().st_size / 1e6:.1f} MB)")
    return kept


def unpack(build: Build, url: str, log: Log) -> None:
    """Into `build.origin`. A folder that holds all else is left out, as in NAME-1.0/."""
    archive, scratch = fetch(build, url, log), build.folder / "pristine.partial"
    fs.remove(scratch)
    scratch.mkdir()
    # CMake's tar reads every format, zip too, and keeps modes, times and links.
    tar, env = [build.plan.cmake, "-E", "tar"], {"LC_ALL": "C.UTF-8"}
    what = f"cannot unpack {console.redact(url)}"
    names = capture([*tar, "tf", archive], env=env, timeout=None).text.splitlines()
    not_folders = {Path(name) for name in names if not name.endswith("/")}
    if outside := [name for name in names if leaves(name) or not not_folders.isdisjoint(Path(name).parents)]:
        raise Error(f"{what}: {outside[0]} would land outside its folder.")
    log.run([*tar, "xf", archive], what, "It must be a tar or zip file.", cwd=scratch, env=env)
    fs.remove(scratch / "__MACOSX")
    top, *others = [*scratch.iterdir()] or [scratch]
    fs.remove(build.origin)
    (top if top.is_dir() and not top.is_symlink() and not others else scratch).rename(build.origin)
    fs.remove(scratch)


def carry(build: Build, url: str, log: Log) -> None:
    """Put it in package_dir."""
    place = carried(build)
    assert place
    if (archive := fetch(build, url, log)) != place:
        with fs.replacing(place) as scratch:
            shutil.copyfile(archive, scratch)
