"""What CMake's FetchContent downloads: kept from one configuration to the next, and carried to offline machines."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from ..._core import fs
from ..._core.errors import Error
from ..._trace.jobs import Trace
from ..plan import Build

_DOWNLOADS = ("_deps/*-src", "_deps/*-declared")
# FetchContent's own record of what it has downloaded.
_RECORDS = ("_deps/*-subbuild", "_deps/*-tmp", "CMakeFiles/fc-stamp", "CMakeFiles/fc-tmp")
_BY_NETWORK = "_deps/came-by-network"


def _carried(build: Build) -> Path | None:
    folder = build.project.settings.package_dir
    return build.project.root / folder / "fetched" / build.recipe.name if folder else None


def _move(old: Path, new: Path) -> None:
    for path in (path for pattern in (*_DOWNLOADS, *_RECORDS, _BY_NETWORK) for path in old.glob(pattern)):
        target = new / path.relative_to(old)
        fs.remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


def set_aside(build: Build, previous: Path) -> None:
    """From a configuration that failed, or must be done again."""
    _move(build.build_dir, previous)


def _disconnected(build: Build) -> bool:
    carried = _carried(build)
    is_carried = bool(carried and carried.is_dir() and not build.project.downloading)
    return is_carried or build.project.settings.offline


def lay_out(build: Build, previous: Path) -> dict[str, str]:
    """Put the downloads that we have in the empty build folder. Returns the defines that go with them."""
    # What came from this machine is fetched again, so that we see what it came from.
    if _disconnected(build) or (previous / _BY_NETWORK).exists():
        _move(previous, build.build_dir)
    for cache in build.build_dir.glob("_deps/*-subbuild/CMakeCache.txt"):  # the project may have moved
        cache.unlink()
    if not _disconnected(build):
        return {}
    carried = _carried(build)
    if carried and carried.is_dir():
        fs.remove(build.build_dir / "_deps")
        shutil.copytree(carried, build.build_dir / "_deps", symlinks=True)
    return {"FETCHCONTENT_FULLY_DISCONNECTED": "ON"}


def came_by_network(build: Build, trace: Trace) -> bool:
    """Whether the configuration rests on anything that is not among its inputs."""
    return trace.used_network or any(build.build_dir.glob("_deps/*-src" if _disconnected(build) else _BY_NETWORK))


def check(build: Build, trace: Trace) -> None:
    """Offline, CMake goes on without a download that it lacks, or fails for some later reason."""
    if trace.used_network and (build.build_dir / "_deps").is_dir():
        (build.build_dir / _BY_NETWORK).touch()
    if not _disconnected(build):
        return
    wanted = re.compile(rf"{re.escape(str(build.build_dir))}/_deps/([^/]+)-src(/CMakeLists.txt)?")
    names = {found[1] for path in trace.missed if (found := wanted.fullmatch(path))}
    if missing := sorted(name for name in names if not (build.build_dir / f"_deps/{name}-src").exists()):
        raise Error(
            f"{build.name} needs {', '.join(missing)} from FetchContent, which has not been downloaded.",
            "Run `doit download package_dir=FOLDER` where there is a network, and build with that package_dir.",
        )


def carry(build: Build) -> list[str]:
    """Copy the downloads into package_dir. Returns their names."""
    folder = _carried(build)
    paths = [path for pattern in _DOWNLOADS for path in build.build_dir.glob(pattern)]
    assert folder
    fs.remove(scratch := folder.with_name(f".{folder.name}.partial"))
    for path in paths:
        scratch.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, scratch / path.name, symlinks=True)
        else:
            shutil.copy(path, scratch)
    fs.remove(folder)
    if paths:
        scratch.rename(folder)
    return sorted(path.name.removesuffix("-src") for path in paths if path.is_dir())
