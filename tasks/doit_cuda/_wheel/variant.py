"""The wheel step, which turns the build for one toolkit into the files of a manylinux wheel in .work/NAME/wheel/."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._build.plan import Build
from .._build.stamps import Made, Outcome
from .._core.log import Log
from .._core.process import capture
from .._store.keys import digest_of
from .._trace.inputs import Kind, states_of, to_rows
from . import built_with, contents, external_libraries, layout, unpacked
from .binaries import find_binaries, list_relative_run_path, point_to_folder, run_patchelf, set_run_path
from .repair import repair_wheel


def locate_tree(build: Build) -> Path:
    return build.type_dir / "wheel"


def run(build: Build, log: Log) -> Outcome:
    tree = locate_tree(build)
    states = contents.unpack_package(build, tree, log)
    _make_portable(build, tree, log)
    outputs = states_of(build.project, Kind.OUTPUT, (tree / name for name in unpacked.list_files(tree)))
    return Outcome(Made(digest_of(to_rows(outputs))), states | outputs)


def _make_portable(build: Build, tree: Path, log: Log) -> None:
    binaries = find_binaries(tree)
    if not binaries:
        return
    search_path = built_with.list_library_folders(build)
    search_path += [folder for binary in binaries.values() for folder in binary.run_path if os.path.isabs(folder)]
    if build.type in ("Release", "MinSizeRel"):  # setuptools compiles with -g, whatever the build type
        _strip_binaries(build, [tree / name for name in binaries], log)
    new_names: dict[str, str] = {}
    libs_suffix = ".libs"
    if len(build.plan.portable_for) > 1:
        variant = layout.name_variant(build)
        new_names = layout.move_binaries(tree, binaries, variant)
        libs_suffix = f".libs/{variant}"
    _link_within_wheel(tree, new_names, log)
    external = _find_external_libraries(build, tree, search_path)
    excluded = [*external_libraries.DRIVER_PATTERNS, *external]
    repair_wheel(tree, build.name, libs_suffix, search_path, excluded, log)
    _link_to_dependencies(tree, external, log)


def _strip_binaries(build: Build, paths: Iterable[Path], log: Log) -> None:
    strip = capture([build.compilers.cxx.path, "-print-prog-name=strip"]).text.strip()
    for path in paths:
        log.attempt([strip, "--strip-unneeded", path])  # strip refuses some prebuilt files, which then stay as they are


def _link_within_wheel(tree: Path, new_names: Mapping[str, str], log: Log) -> None:
    """Makes each binary find the wheel's own libraries, and look in no folder of this machine."""
    binaries = find_binaries(tree)
    library_folders = {os.path.basename(name): os.path.dirname(name) for name in binaries}
    old_names = {new: old for old, new in new_names.items()}
    for name, binary in binaries.items():
        run_path = list_relative_run_path(binary)
        if name in old_names:
            run_path = [point_to_folder(name, _follow_run_path(old_names[name], each, new_names)) for each in run_path]
        for needed in binary.needs:
            library = os.path.basename(needed)
            if library != needed:
                run_patchelf(tree / name, ["--replace-needed", needed, library], log)
            if library in library_folders:
                run_path.append(point_to_folder(name, library_folders[library]))
        set_run_path(tree / name, binary, run_path, log)


def _follow_run_path(old_name: str, entry: str, new_names: Mapping[str, str]) -> str:
    """Returns the folder that an $ORIGIN entry led to before the move, or else where that folder's binaries went."""
    folder = os.path.normpath(os.path.join(os.path.dirname(old_name), entry.partition("/")[2]))
    for old, new in new_names.items():
        if os.path.normpath(os.path.dirname(old)) == folder:
            return os.path.dirname(new)
    return folder


def _find_external_libraries(build: Build, tree: Path, search_path: list[str]) -> dict[str, str]:
    """Returns the libraries that the wheel's dependencies bring, each with its folder from site-packages."""
    binaries = find_binaries(tree).values()
    libraries = {library for binary in binaries for library in binary.needs}
    # A library that auditwheel has yet to pack may link torch or cuBLAS too, so every library at hand counts.
    for folder in filter(os.path.isdir, search_path):
        libraries.update(name for name in os.listdir(folder) if ".so" in name)
    libraries -= {os.path.basename(name) for name in unpacked.list_files(tree)}
    torch = built_with.find_torch(build) if external_libraries.links_torch(binaries) else ""
    requirements = unpacked.read_requirements(tree)
    return external_libraries.locate_in_dependencies(sorted(libraries), requirements, build.toolkit.major, torch)


def _link_to_dependencies(tree: Path, external: Mapping[str, str], log: Log) -> None:
    for name, binary in find_binaries(tree).items():
        added = [point_to_folder(name, external[library]) for library in binary.needs if library in external]
        set_run_path(tree / name, binary, [*list_relative_run_path(binary), *added], log)
