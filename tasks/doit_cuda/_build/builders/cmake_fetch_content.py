"""What CMake's FetchContent downloads: kept from one configuration to the next, unless fetches/ supplies it."""

import os
import re
from pathlib import Path

from ..._core import fs
from ..._core.errors import Error
from ..._trace.events import Action
from ..._trace.inputs import Kind, States, states_of
from ..._trace.jobs import Trace
from ..fetches.step_fetches import StepFetches
from ..plan import Build

# The digests of the source's files that were read to patch the downloads.
_PATCHES = "_deps/patches.json"
_DOWNLOADS = ("_deps/*-src", "_deps/*-declared", _PATCHES)
# FetchContent keeps its own record of what it has downloaded in these.
_RECORDS = ("_deps/*-subbuild", "_deps/*-tmp", "CMakeFiles/fc-stamp", "CMakeFiles/fc-tmp", "_deps/*-changed")
_NETWORK_MARKER = "_deps/came-by-network"
_SERVER = re.compile(rb"(?m)^[^#\n]*?((https?|ftps?|ssh|git)://|@[^/\s]+:)")


def _is_disconnected(build: Build, fetches: StepFetches) -> bool:
    """Offline with nothing locked or carried, the last configuration's downloads are all that there is."""
    return build.project.settings.offline and not fetches.starts_afresh


def _move_downloads(old: Path, new: Path) -> None:
    for pattern in (*_DOWNLOADS, *_RECORDS, _NETWORK_MARKER):
        for path in old.glob(pattern):
            target = new / path.relative_to(old)
            fs.remove(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)


def _list_parts(build: Build, name: str) -> list[Path]:
    return [build.build_dir / f"_deps/{name}-{part}" for part in ("src", "subbuild", "tmp", "changed")]


def set_aside(build: Build) -> None:
    """Saves the downloads of a configuration that failed, or must be done again."""
    _move_downloads(build.build_dir, build.configured_dir)


def restore(build: Build, fetches: StepFetches) -> dict[str, str]:
    """Puts the downloads that we have in the empty build folder, and returns the defines that go with them."""
    if fetches.starts_afresh:
        return {}
    # What came from this machine is fetched again, so that we see what it came from.
    if _is_disconnected(build, fetches) or (build.configured_dir / _NETWORK_MARKER).exists():
        _move_downloads(build.configured_dir, build.build_dir)
    for marker in () if _is_disconnected(build, fetches) else list(build.build_dir.glob("_deps/*-changed")):
        name = marker.name.removesuffix("-changed")
        for path in (*build.build_dir.glob(f"CMakeFiles/fc-*/{name}"), *_list_parts(build, name)):
            fs.remove(path)
    for cache in build.build_dir.glob("_deps/*-subbuild/CMakeCache.txt"):  # the project may have moved
        cache.unlink()
    digests = fs.load(build.build_dir / _PATCHES) or {}
    if any(build.project.cache.digest(str(build.source / name)) != digest for name, digest in digests.items()):
        for name in ("_deps", "CMakeFiles"):  # a patch cannot be taken back, so all is downloaded again
            fs.remove(build.build_dir / name)
    return {"FETCHCONTENT_FULLY_DISCONNECTED": "ON"} if _is_disconnected(build, fetches) else {}


def came_by_network(build: Build, fetches: StepFetches, trace: Trace) -> bool:
    """Whether the configuration rests on anything that is not among its inputs."""
    sign = "_deps/*-src" if _is_disconnected(build, fetches) else _NETWORK_MARKER
    return trace.root.used_network or any(build.build_dir.glob(sign))


def _note_patches(build: Build, trace: Trace) -> None:
    """A PATCH_COMMAND runs in the download's folder, and only once."""
    digests = {}
    for process in trace.processes.values():
        if re.match(rf"{re.escape(str(build.build_dir))}/_deps/[^/]+-src", process.folder):
            paths = (Path(event.path) for event in process.events if event.action is Action.READ)
            for path in paths:
                if path.is_relative_to(build.source) and not path.is_relative_to(build.build_dir):
                    digests[str(path.relative_to(build.source))] = build.project.cache.digest(str(path))
    if digests:
        fs.save(build.build_dir / _PATCHES, (fs.load(build.build_dir / _PATCHES) or {}) | digests)


def _note_downloads_to_repeat(build: Build, trace: Trace) -> None:
    """Where we can download, only what a server sent is used a second time, and only if nothing has changed it."""
    for folder in build.build_dir.glob("_deps/*-src"):
        name = folder.name.removesuffix("-src")
        patterns = (f"_deps/{name}-subbuild/*/src/*-stamp/*-download", f"CMakeFiles/fc-stamp/{name}/download.stamp")
        stamps = (path for pattern in patterns for path in build.build_dir.glob(pattern))
        downloaded = max((path.stat().st_mtime_ns for path in stamps), default=0)
        written = (path for path in trace.root.changed if path.startswith(f"{folder}/") and "/.git/" not in path)
        is_changed = any(os.path.lexists(path) and os.lstat(path).st_ctime_ns >= downloaded for path in written)
        declaration = folder.with_name(f"{name}-subbuild") / "CMakeLists.txt"
        if is_changed or (declaration.is_file() and not _SERVER.search(declaration.read_bytes())):
            folder.with_name(f"{name}-changed").touch()


def take_patch_states(build: Build) -> States:
    names = fs.load(build.build_dir / _PATCHES) or {}
    return states_of(build.project, Kind.CONTENT, (build.source / name for name in names))


def check(build: Build, fetches: StepFetches, trace: Trace) -> None:
    """Offline, CMake goes on without a download that it lacks, or fails for some later reason."""
    _note_patches(build, trace)
    _note_downloads_to_repeat(build, trace)
    if trace.root.used_network and not fetches.starts_afresh and (build.build_dir / "_deps").is_dir():
        (build.build_dir / _NETWORK_MARKER).touch()
    if not _is_disconnected(build, fetches):
        return
    download = re.compile(rf"{re.escape(str(build.build_dir))}/_deps/([^/]+)-src(/CMakeLists.txt)?")
    names = {match[1] for match in map(download.fullmatch, trace.paths_looked_up(found=False)) if match}
    missing = sorted(name for name in names if not (build.build_dir / f"_deps/{name}-src").exists())
    if missing:
        raise Error(
            f"{build.name} needs {', '.join(missing)} from FetchContent, which has not been downloaded.",
            "Run `doit download package_dir=FOLDER` where there is a network, and build with that package_dir.",
        )
