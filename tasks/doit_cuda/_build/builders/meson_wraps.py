"""Meson unpacks a wrap into the source once, and from then on takes that folder as it is."""

import hashlib
import re
from pathlib import Path

from ..._core.errors import Error
from ..._core.log import Log
from ..._project import lockfile
from ..._trace.inputs import Kind, States, states_of
from ..fetches import pins
from ..plan import Build

_DIRECTORY = re.compile(r"^directory *= *(.+?)\s*$", re.M)


def _list_wraps(build: Build) -> list[Path]:
    return sorted(build.source_subdir.glob("subprojects/*.wrap"))


def check_unpacked(build: Build, log: Log) -> States:
    """Call this when our own copy of the source has been reset. Returns the states of the wraps."""
    for wrap in _list_wraps(build):
        text = wrap.read_text("utf-8", errors="replace")
        named = _DIRECTORY.search(text)
        folder = wrap.parent / (named[1] if named else wrap.stem)
        checksum_file = folder / ".meson-subproject-wrap-hash.txt"
        if not checksum_file.is_file() or "[wrap-redirect]" in text:
            continue
        shown = build.project.shown(folder)
        if checksum_file.read_text().strip() != hashlib.sha256(text.encode()).hexdigest():
            raise Error(
                f"{build.project.shown(wrap)} has changed, and Meson would build the files of the old wrap.",
                f"Remove {shown}, or run `meson subprojects update --reset` in the source.",
            )
        if pins.is_being_recorded(build) and "[wrap-git]" in text:
            problem = f"{lockfile.NAME} and package_dir cannot hold {shown}, as Meson has cloned it already"
            log.say(f"warning: {problem}; remove that folder, and run this command again")
    return states_of(build.project, Kind.CONTENT, _list_wraps(build))
