"""What a project's CMake code read. The file API lists its scripts; only a trace shows its file() calls."""

from __future__ import annotations

import fnmatch
import glob
import json
import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .plan import Build

QUERY = ".cmake/api/v1/query/cmakeFiles-v1"
REPLY = ".cmake/api/v1/reply/cmakeFiles-*.json"
_TRACE = ".cmake/trace.json"
_READING = ("READ", "STRINGS", "COPY_FILE", "MD5", "SHA1", "SHA256", "SHA512", "SIZE")
_GLOB_OPTIONS = ("CONFIGURE_DEPENDS", "FOLLOW_SYMLINKS", "LIST_DIRECTORIES", "RELATIVE")


class Reads(NamedTuple):
    files: list[str]
    #: Patterns; one with /**/ goes into subfolders.
    globs: list[str]
    fetches: bool


def trace_options(build: Build, listing: Iterable[str]) -> list[str]:
    """Only the project's own scripts: tracing CMake's too would be slow."""
    scripts = sorted({os.path.basename(name) for name in listing if name.endswith(".cmake")})[:500]
    sources = [f"--trace-source={name}" for name in ("CMakeLists.txt", *scripts)]
    return ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={build.build_dir / _TRACE}", *sources]


def matches(build: Build, patterns: Iterable[str]) -> list[str]:
    found: list[str] = []
    for pattern in patterns:
        folder, recursive, name = pattern.rpartition("/**/" if "/**/" in pattern else "/")
        for parent in [folder] if os.path.isdir(folder) else glob.glob(folder):
            names = build.listing(Path(parent)) if recursive != "/" else glob.glob(name, root_dir=parent)
            found += [f"{parent}/{each}" for each in names if fnmatch.fnmatchcase(os.path.basename(each), name)]
    return sorted(found)


def collect(build: Build) -> Reads:
    reply = json.loads(max(build.build_dir.glob(REPLY)).read_bytes())
    folder = reply["paths"]["source"]
    own = (entry["path"] for entry in reply["inputs"] if not entry.get("isCMake") and not entry.get("isGenerated"))
    files, globs, fetches = {os.path.join(folder, path) for path in own}, set(), False
    with open(build.build_dir / _TRACE, errors="replace") as trace:
        for call in map(json.loads, trace):
            if call.get("file", "").startswith(f"{build.build_dir}/") or "cmd" not in call:
                continue
            if call["frame"] == 1 and call["file"].endswith("/CMakeLists.txt"):
                folder = os.path.dirname(call["file"])  # relative paths start here
            command, words = call["cmd"].lower(), [word for each in call["args"] for word in each.split(";") if word]
            fetches |= command.startswith(("fetchcontent_", "cpm"))
            if command == "aux_source_directory":
                globs.add(os.path.join(folder, words[0], "*.[cCm]*"))
            elif command == "file" and len(words) > 1:
                read, patterns = _file_call(words, folder)
                files.update(read)
                globs.update(patterns)
    (build.build_dir / _TRACE).unlink()

    def lasting(paths: Iterable[str]) -> list[str]:
        passing = (f"{build.build_dir}/", "/proc/", "/sys/", "/dev/")
        return sorted({path for path in map(os.path.normpath, paths) if not path.startswith(passing)})

    copied = matches(build, lasting(pattern for pattern in globs if pattern.endswith("/**/?*")))
    return Reads(lasting([*files, *copied]), lasting(globs), fetches)


def _file_call(words: list[str], folder: str) -> tuple[list[str], list[str]]:
    """The files that a file() call read, and the patterns that it listed."""
    if words[0] in _READING:
        return [os.path.join(folder, words[1])], []
    if words[0] in ("COPY", "INSTALL") and "DESTINATION" in words:
        paths = [os.path.join(folder, word) for word in words[1 : words.index("DESTINATION")]]
        # ?* matches as * does, and marks a folder whose files' content counts too.
        return list(filter(os.path.isfile, paths)), [f"{path}/**/?*" for path in paths if os.path.isdir(path)]
    if words[0] not in ("GLOB", "GLOB_RECURSE"):
        return [], []
    plain = (
        os.path.join(folder, word)
        for before, word in pairwise(words[1:])
        if word not in _GLOB_OPTIONS and before not in _GLOB_OPTIONS[2:]
    )
    return [], ["/**/".join(os.path.split(path)) if words[0] == "GLOB_RECURSE" else path for path in plain]
