"""Meson unpacks a wrap into the source once, and from then on takes that folder as it is."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..._core.errors import Error
from ..._trace.inputs import Kind, States, states_of
from ..fetches.clones import Clone
from ..plan import Build

_DIRECTORY = re.compile(r"^directory *= *(.+?)\s*$", re.M)
_URL = re.compile(r"^url *= *(.+?)\s*$", re.M)
_CHECKSUM_FILE = ".meson-subproject-wrap-hash.txt"


class _Unpacked(NamedTuple):
    wrap: Path
    text: str
    folder: Path


def _list_wraps(top: Path) -> list[Path]:
    return sorted(top.glob("subprojects/*.wrap"))


def _list_unpacked(top: Path) -> Iterator[_Unpacked]:
    for wrap in _list_wraps(top):
        text = wrap.read_text("utf-8", errors="replace")
        named = _DIRECTORY.search(text)
        folder = wrap.parent / (named[1] if named else wrap.stem)
        if (folder / _CHECKSUM_FILE).is_file() and "[wrap-redirect]" not in text:
            yield _Unpacked(wrap, text, folder)


def check_unpacked(build: Build) -> States:
    """Call this when our own copy of the source has been reset. Returns the states of the wraps."""
    for wrap, text, folder in _list_unpacked(build.source_subdir):
        if (folder / _CHECKSUM_FILE).read_text().strip() != hashlib.sha256(text.encode()).hexdigest():
            raise Error(
                f"{build.project.shown(wrap)} has changed, and Meson would build the files of the old wrap.",
                f"Remove {build.project.shown(folder)}, or run `meson subprojects update --reset` in the source.",
            )
    return states_of(build.project, Kind.CONTENT, _list_wraps(build.source_subdir))


def list_clones(build: Build) -> Iterator[Clone]:
    """Yields the wraps that Meson has cloned already. It will take each as it is, and clone nothing."""
    top = build.origin / build.recipe.subdir if build.recipe.path else build.source_subdir
    for _, text, folder in _list_unpacked(top):
        url = _URL.search(text)
        if url and "[wrap-git]" in text and (folder / ".git").is_dir():
            yield Clone(url[1], folder, is_submodule=False)
