"""The wheel step, which turns the build for one toolkit into the files of a manylinux wheel in .work/NAME/wheel/."""

import os
import re
import sys
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._build.dynamic_linking import DRIVER_PATTERNS, point_to_folder, run_patchelf, set_run_path
from .._build.plan import Build
from .._build.stamps import Made, Outcome
from .._core import fs
from .._core.libraries import locate_libraries
from .._core.log import Log
from .._core.process import capture
from .._store import programs
from .._store.folders import scratch_folder
from .._store.keys import digest_of
from .._trace.inputs import Kind, states_of, to_rows
from . import built_with, contents, external_libraries, layout
from .backport import backport
from .binaries import find_binaries
from .wheel_file import Wheel, list_files, read_tree, unzip_wheel

_START_OF_1980 = "315532800"


def run(build: Build, log: Log) -> Outcome:
    tree = layout.locate_tree(build)
    states = contents.unpack_package(build, tree, log)
    states |= states_of(build.project, Kind.CONTENT, _make_portable(build, tree, log))
    outputs = states_of(build.project, Kind.OUTPUT, (tree / name for name in list_files(tree)))
    return Outcome(Made(digest_of(to_rows(outputs.items()))), states | outputs)


def _make_portable(build: Build, tree: Path, log: Log) -> list[str]:
    """Returns the paths of the libraries that were packed."""
    binaries = find_binaries(tree)
    if not binaries:
        return []
    search_path = built_with.list_library_folders(build)
    search_path += [folder for binary in binaries.values() for folder in binary.run_path if os.path.isabs(folder)]
    linked = locate_libraries((tree / name for name in binaries), search_path)
    if build.type in ("Release", "MinSizeRel"):  # setuptools compiles with -g, whatever the build type
        strip = capture([build.compilers.cxx.path, "-print-prog-name=strip"]).text.strip()
        for name in binaries:
            # strip refuses some prebuilt files, which then stay as they are.
            log.attempt([strip, "--strip-unneeded", tree / name])
    old_names: dict[str, str] = {}
    libs_suffix = ".libs"
    if len(build.plan.portable_for) > 1:
        variant = layout.name_variant(build)
        old_names = layout.move_binaries(tree, binaries, variant)
        libs_suffix = f".libs/{variant}"
    own = {os.path.basename(name): os.path.dirname(name) for name in find_binaries(tree)}
    _link_libraries(tree, own, old_names, log)
    external = external_libraries.locate_in_dependencies(build, tree, search_path)
    excluded = [*DRIVER_PATTERNS, *external]
    _repair(build, libs_suffix, search_path, excluded, log)
    libs_folder = read_tree(tree).project_name + libs_suffix
    if library := backport(build, tree, libs_folder, log):
        _link_libraries(tree, {library: libs_folder}, {}, log)
        _repair(build, libs_suffix, search_path, excluded, log)  # for the tag, which is now older
    _link_libraries(tree, external, {}, log)
    # auditwheel names its copy of libx.so.1 libx-DIGEST.so.1.
    packed = {re.sub(r"-[0-9a-f]{8}$", "", os.path.basename(name).partition(".")[0]) for name in list_files(tree)}
    outside = (path for path in linked.values() if not path.startswith(f"{tree}/"))
    return [path for path in outside if os.path.basename(os.path.realpath(path)).partition(".")[0] in packed]


def _link_libraries(tree: Path, library_folders: Mapping[str, str], old_names: Mapping[str, str], log: Log) -> None:
    """Makes each binary find these libraries, and look in no folder of this machine."""
    for name, binary in find_binaries(tree).items():
        run_path = [entry for entry in binary.run_path if entry.startswith(("$ORIGIN", "${ORIGIN}"))]
        if name in old_names:
            folders = (tree / _follow_run_path(name, entry, old_names) for entry in run_path)
            run_path = [point_to_folder(tree / name, folder) for folder in folders]
        if binary.is_module and not binary.needs:  # auditwheel refuses a module that names no C library
            run_patchelf(tree / name, ["--add-needed", "libc.so.6"], log)
        for needed in binary.needs:
            library = os.path.basename(needed)
            if library != needed:
                run_patchelf(tree / name, ["--replace-needed", needed, library], log)
            if library in library_folders:
                run_path.append(point_to_folder(tree / name, tree / library_folders[library]))
        set_run_path(tree / name, binary, run_path, log)


def _follow_run_path(name: str, entry: str, old_names: Mapping[str, str]) -> str:
    """Returns the folder that an $ORIGIN entry led to before the move, or else where that folder's binaries went."""
    folder = os.path.normpath(os.path.join(os.path.dirname(old_names[name]), entry.partition("/")[2]))
    for new, old in old_names.items():
        if Path(old).parent == Path(folder):
            return os.path.dirname(new)
    return folder


def _choose_python_tag(wheel: Wheel) -> str:
    """A project may claim abi3 or any Python, and yet hold a module that only one Python would look at."""
    versions = {version for name in wheel for version in re.findall(r"\.cpython-(\d+)(t?)-[\w-]+\.so$", name)}
    if len(versions) == 1:
        version, free_threaded = versions.pop()
        return f"cp{version}-cp{version}{free_threaded}"
    return wheel.tags[0].rpartition("-")[0]


def _repair(build: Build, libs_suffix: str, search_path: list[str], excluded: Iterable[str], log: Log) -> None:
    """Has auditwheel find the manylinux tag, and pack all libraries but the `excluded` in NAME`libs_suffix`."""
    tree = layout.locate_tree(build)
    wheel = read_tree(tree)
    # auditwheel makes the folder NAME.libs/cu12 only if NAME.libs is there already.
    placeholder = f"{wheel.project_name}.libs/.placeholder"
    wheel.put(placeholder, b"")
    # setuptools takes a package for pure Python if its libraries come as data.
    tag = f"{_choose_python_tag(wheel)}-{built_with.PLATFORM}"
    wheel.retag(tag)
    env = os.environ | {
        "PATH": f"{os.path.dirname(programs.find('patchelf'))}:{os.environ.get('PATH', os.defpath)}",
        "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(search_path),
        "SOURCE_DATE_EPOCH": _START_OF_1980,
    }
    with scratch_folder(tree.with_suffix(".partial")) as scratch:
        draft = scratch / f"{wheel.stem}-{tag}.whl"
        wheel.write(draft, zipfile.ZIP_STORED)
        auditwheel = [sys.executable, "-m", "auditwheel", "repair"]
        options = ["-z0", "-L", libs_suffix, "-w", str(scratch / "out"), *(f"--exclude={name}" for name in excluded)]
        result = log.attempt([*auditwheel, *options, draft], env=env)
        if result.code:
            problem = f"auditwheel cannot repair the wheel of {build.name} ({result.complaint})"
            advice = "List a missing library's package in `packages`, or its recipe in `needs`."
            raise log.make_error(auditwheel, result._replace(stdout=b""), problem, advice)
        fs.remove(tree)
        unzip_wheel(next(scratch.glob("out/*.whl")), tree)
    (tree / placeholder).unlink()
