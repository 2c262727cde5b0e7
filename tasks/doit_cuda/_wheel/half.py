"""The wheel step: one toolkit's build as the files of a manylinux wheel, in .work/NAME/wheel/."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from .._build.environment import python_tools
from .._build.plan import Build, pip_program
from .._build.stamps import Made, Outcome
from .._core import fs
from .._core.log import Log
from .._core.process import capture
from .._python import requirements
from .._trace.seen import OUTPUT, World
from . import archive, binaries, contents, layout, provided


def tree_of(build: Build) -> Path:
    return build.variant_dir / "wheel"


def run(build: Build, log: Log) -> Outcome:
    tree = tree_of(build)
    seen = contents.unpack(build, tree, log)
    if found := binaries.of(tree):
        outside = [folder for each in found.values() for folder in each.run_path if os.path.isabs(folder)]
        _strip(build, tree, list(found), log)
        is_one_of_several = len(build.plan.portable_for) > 1
        moved = layout.move_binaries(tree, found, f"cu{build.toolkit.major}") if is_one_of_several else {}
        _link_within(tree, moved, log)
        search = [*contents.library_folders(build), *outside]
        left_out = _left_out(build, tree, search)
        _repair(build, tree, search, left_out, log)
        _link_to_dependencies(tree, left_out, log)
    made = World(build.project).states(f"{OUTPUT}{tree}/{name}" for name in contents.names(tree))
    return Outcome(Made(fs.digest(ascii(made).encode())), seen | made)


def _strip(build: Build, tree: Path, names: list[str], log: Log) -> None:
    """setuptools compiles with -g, whatever the build type."""
    if build.type in ("Release", "MinSizeRel"):
        strip = capture([build.toolchain.cxx.path, "-print-prog-name=strip"]).text.strip()
        for name in names:  # it refuses some prebuilt files, which then stay as they are
            log.attempt([strip, "--strip-unneeded", tree / name])


def _link_within(tree: Path, moved: Mapping[str, str], log: Log) -> None:
    """Each binary finds those of the wheel that it needs, and looks in no folder of this machine."""
    found = binaries.of(tree)
    folder_of = {os.path.basename(name): os.path.dirname(name) for name in found}
    was = {new: old for old, new in moved.items()}
    for name, binary in found.items():
        for path in (each for each in binary.needs if "/" in each):
            binaries.patch(tree / name, log, "--replace-needed", path, os.path.basename(path))
        own = [
            _rebased(entry, was.get(name, name), name, moved)
            for entry in binary.run_path
            if binaries.is_relative(entry)
        ]
        inside = (folder_of[each] for each in map(os.path.basename, binary.needs) if each in folder_of)
        binaries.set_run_path(tree / name, binary, [*own, *(binaries.from_origin(name, each) for each in inside)], log)


def _rebased(entry: str, old: str, new: str, moved: Mapping[str, str]) -> str:
    """A run path entry of the author's, for a file that was moved. The folder's binaries may have moved too."""
    if old == new:
        return entry
    folder = os.path.normpath(os.path.join(os.path.dirname(old), entry.partition("/")[2]))
    inside = (os.path.dirname(to) for name, to in moved.items() if (os.path.dirname(name) or ".") == folder)
    return f"$ORIGIN/{os.path.relpath(next(inside, folder), os.path.dirname(new))}".removesuffix("/.")


def _left_out(build: Build, tree: Path, search: list[str]) -> dict[str, str]:
    """Of all that the wheel may come to need, as a library from `needs` can link torch or cuBLAS too."""
    requires = requirements.parse(contents.headers(tree, "METADATA").get_all("Requires-Dist", []), "the wheel")
    needs = {name for each in binaries.of(tree).values() for name in each.needs}
    torch = python_tools(build).torch if any(map(provided.is_torchs, needs)) else ""
    at_hand = {name for folder in filter(os.path.isdir, search) for name in os.listdir(folder) if ".so" in name}
    packed = {os.path.basename(name) for name in contents.names(tree)}
    return provided.folders(sorted((needs | at_hand) - packed), requires, build.toolkit.major, torch)


def _repair(build: Build, tree: Path, search: list[str], left_out: Mapping[str, str], log: Log) -> None:
    scratch = tree.with_name("wheel.partial")
    fs.remove(scratch)
    python = "-".join(str(contents.headers(tree, "WHEEL")["Tag"]).split("-")[:2])
    draft = scratch / f"{contents.stem(tree)}-{python}-linux_{os.uname().machine}.whl"
    _declare_binary(tree, f"{python}-linux_{os.uname().machine}")
    # auditwheel makes the half's folder for libraries, but not the folder above that.
    placeholder = f"{draft.name.partition('-')[0]}.libs/.placeholder"
    files = archive.of_tree(tree, contents.names(tree)) | {placeholder: archive.text_entry("")}
    archive.write(draft, files, compress=False)
    libs = f".libs/cu{build.toolkit.major}" if len(build.plan.portable_for) > 1 else ".libs"
    command = [sys.executable, "-m", "auditwheel", "repair", "-z0", "-L", libs, "-w", str(scratch / "out"), str(draft)]
    command += [f"--exclude={name}" for name in (*provided.DRIVER, *left_out)]
    path = f"{os.path.dirname(pip_program('patchelf'))}:{os.environ.get('PATH', os.defpath)}"
    env = {**os.environ, "PATH": path, "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(search), "SOURCE_DATE_EPOCH": "315532800"}
    try:
        result = log.attempt(command, env=env)
        if result.code:
            advice = "List a missing library's package in `packages`, or its recipe in `needs`."
            what = f"auditwheel cannot repair the wheel of {build.name} ({result.complaint})"
            raise log.failure(command[:4], result._replace(stdout=b""), what, advice)
        fs.remove(tree)
        contents.unzip(next((scratch / "out").glob("*.whl")), tree)
        (tree / placeholder).unlink()
    finally:
        fs.remove(scratch)


def _declare_binary(tree: Path, tag: str) -> None:
    """setuptools takes a package for pure Python if its libraries come as data."""
    headers = contents.headers(tree, "WHEEL")
    del headers["Tag"], headers["Root-Is-Purelib"]
    headers["Root-Is-Purelib"], headers["Tag"] = "false", tag
    fs.write(contents.info(tree) / "WHEEL", "".join(f"{name}: {value}\n" for name, value in headers.items()))


def _link_to_dependencies(tree: Path, left_out: Mapping[str, str], log: Log) -> None:
    for name, binary in binaries.of(tree).items():
        beside = [binaries.from_origin(name, left_out[each]) for each in binary.needs if each in left_out]
        binaries.set_run_path(tree / name, binary, [*filter(binaries.is_relative, binary.run_path), *beside], log)
