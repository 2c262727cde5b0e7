"""The folders through which a compiler finds the headers of the toolkit, the packages and the needed recipes.

They count as system folders, so those that a project names with -I or -isystem come first. A compiler ignores -I for a
system folder, though. So each is a folder of links, and the real folder keeps the place that a command gives it.
"""

import os
import re
from pathlib import Path

from .._core import fs
from .._trace.inputs import is_litter
from .plan import Build

# Beside a Makefile, a file such as `version` or `random` is a note or a program.
_LIKE_A_STANDARD_HEADER = re.compile(r"[a-z_]+")


def folder_of_toolkit(build: Build) -> Path:
    return build.deps_dir / "headers" / "toolkit"


def _folder_of_package(build: Build, index: int) -> Path:
    return build.deps_dir / "headers" / str(index)


def list_folders_of_packages(build: Build) -> list[Path]:
    return [_folder_of_package(build, index) for index in range(len(build.deps.includes))]


def _folder_of_prefix(need: Build, prefix: Path) -> Path:
    return need.headers_dir / prefix.relative_to(need.type_dir)


def list_folders_of_need(need: Build) -> list[Path]:
    return [_folder_of_prefix(need, prefix) / name for prefix in need.prefixes for name in ("include", "")]


def link_dependencies(build: Build, includes: list[str]) -> list[Path]:
    """`includes` are the packages' folders. Returns the folders of links."""
    originals = {_folder_of_package(build, index): Path(include) for index, include in enumerate(includes)}
    if build.toolkit.include != Path("/usr/include"):
        originals[folder_of_toolkit(build)] = build.toolkit.include
    for folder, original in originals.items():
        folder.mkdir(parents=True)
        for name in os.listdir(original):
            (folder / name).symlink_to(original / name)
    return list(originals)


def link_need(need: Build) -> None:
    """A header may include "../config.h", so the folders above each prefix are linked too."""
    fs.remove(need.headers_dir)
    need.headers_dir.mkdir()
    for prefix in need.prefixes:
        on_the_way = [prefix / "include", prefix, *prefix.parents]
        for original in filter(Path.is_dir, on_the_way[: on_the_way.index(need.type_dir)]):
            folder = _folder_of_prefix(need, original)
            folder.mkdir(parents=True, exist_ok=True)
            for path in original.iterdir():
                would_hide = original == prefix and _LIKE_A_STANDARD_HEADER.fullmatch(path.name) and not path.is_dir()
                if not (would_hide or is_litter(path.name) or os.path.lexists(folder / path.name)):
                    (folder / path.name).symlink_to(path)
