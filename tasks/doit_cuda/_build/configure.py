"""The configure step: CMake, always from an empty cache, because a removed -D would live on in it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from .. import _files
from .._errors import Error
from .._log import Log
from .._machine import choice, compiler
from .._process import capture
from . import edits, reads
from .environment import VARIABLES, ccache, for_tools, generator, supplied
from .plan import Build
from .stamps import Configuration, Outcome
from .watch import Watch


def own_defines(build: Build) -> dict[str, str]:
    defines = build.recipe.defines
    chosen = defines(build.toolkit) if callable(defines) else defines or {}

    def text(value: object) -> str:
        if isinstance(value, bool):
            return "ON" if value else "OFF"
        return ";".join(map(text, value)) if isinstance(value, list | tuple) else str(value)

    return {name: text(value) for name, value in chosen.items()}


def _architectures(build: Build) -> list[str]:
    return choice.architectures(build.project, build.toolkit, portable=build.portable_for is not None)


def _secret(value: str) -> str:
    """Values may hold passwords, which a stamp must not."""
    return _files.digest(os.fsencode(value))


class Inputs(NamedTuple):
    variables: dict[str, str]
    source_folder: str
    build_tools: list[object]
    architectures: list[str]
    defines: dict[str, str]
    compiler_cache: str | None


class Notes(NamedTuple):
    """The inputs that are known only once CMake has run."""

    globs: list[str]
    matches: list[str]
    #: The offline setting, if the project downloads anything.
    offline: bool | None


def inputs(build: Build) -> Inputs:
    return Inputs(
        variables={name: _secret(value) for name in VARIABLES if (value := os.environ.get(name))},
        source_folder=str(build.source / build.recipe.subdir),
        build_tools=[build.plan.cmake, os.path.getsize(build.plan.cmake), build.plan.ninja],
        architectures=_architectures(build),
        defines={name: _secret(value) for name, value in own_defines(build).items()},
        compiler_cache=ccache(),
    )


def recheck(build: Build, saved: list[Any]) -> str:
    notes = Notes(*saved)
    if notes.offline not in (None, build.project.settings.offline):
        return "offline changed"
    return "the list of files that CMake globs changed" if reads.matches(build, notes.globs) != notes.matches else ""


def _defines(build: Build) -> dict[str, str]:
    toolkit = build.toolkit
    defines = {
        "CMAKE_BUILD_TYPE": os.environ.get("CMAKE_BUILD_TYPE") or "Release",
        "CMAKE_CUDA_COMPILER": str(toolkit.nvcc),
        "CMAKE_CUDA_ARCHITECTURES": ";".join(_architectures(build)),
        "CUDAToolkit_ROOT": str(toolkit.root),
        "CUDA_TOOLKIT_ROOT_DIR": str(toolkit.root),
        "CMAKE_LIBRARY_PATH": str(build.deps_dir / "link"),
        "CMAKE_INSTALL_PREFIX": str(build.install_dir),
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        # CMake 4 refuses projects that ask for an older CMake than this.
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        # We decide when to configure, by content. Ninja would go by the clock.
        "CMAKE_SUPPRESS_REGENERATION": "ON",
    }
    if generator().startswith("Ninja"):
        defines["CMAKE_MAKE_PROGRAM"] = build.plan.ninja
    if not os.environ.get("CXX"):
        defines["CMAKE_CXX_COMPILER"] = compiler.locate("CUDAHOSTCXX")
    if not toolkit.own_compiler and not os.environ.get("CUDAHOSTCXX"):
        defines["CMAKE_CUDA_HOST_COMPILER"] = compiler.locate("CXX")
    if build.portable_for is None and not toolkit.lib.is_relative_to("/usr/lib"):
        defines["CMAKE_BUILD_RPATH"] = str(toolkit.lib)
    if build.portable_for is not None and not supplied(build).libs and _has_static_runtime():
        defines["CMAKE_EXE_LINKER_FLAGS_INIT"] = "-static-libstdc++ -static-libgcc"
    if build.project.settings.offline:
        defines["FETCHCONTENT_FULLY_DISCONNECTED"] = "ON"
    for language in ("C", "CXX", "CUDA"):
        if (program := ccache()) and (name := f"CMAKE_{language}_COMPILER_LAUNCHER") not in os.environ:
            defines[name] = program
    return defines | own_defines(build)


def _has_static_runtime() -> bool:
    """Whether programs can carry their own C++ library, for nodes that have an older one."""
    return capture([compiler.locate("CXX", "CUDAHOSTCXX"), "-print-file-name=libstdc++.a"]).text.startswith("/")


def _is_kept(name: str) -> bool:
    """Objects, Ninja's record of how it made them, and what FetchContent downloaded."""
    return (name.endswith(".o") and ".dir/" in name) or name.startswith((".ninja_", "_deps/"))


def _contents(folder: Path) -> list[str]:
    found = []
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        found += [os.path.relpath(os.path.join(parent, name), folder) for name in (*files, *links)]
    return found


def _clear(build: Build) -> None:
    """Leave nothing that a build from nothing would lack, except objects that are still right."""
    # These can change an object file without changing the command that makes it.
    now = inputs(build)
    toolchain = [supplied(build).id, now.variables, now.source_folder, now.build_tools]
    record = build.folder / "toolchain.json"
    if _files.load(record) != toolchain or generator() != "Ninja" or build.build_dir.is_symlink():
        record.unlink(missing_ok=True)
        _files.remove(build.build_dir)
        _files.save(record, toolchain)
    for name in _contents(build.build_dir):
        if not _is_kept(name) or name.endswith("CMakeCache.txt"):
            (build.build_dir / name).unlink()


def _cmake(build: Build, source: Path, log: Log, listing: list[str]) -> None:
    defines = [f"-D{name}={value}" for name, value in _defines(build).items()]
    quick = f"-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={Path(__file__).with_name('quick_detection.cmake')}"
    for options in ([quick, *defines], defines):
        _clear(build)
        _files.write(build.build_dir / reads.QUERY, "")
        command: list[str | Path] = [build.plan.cmake, "-S", source, "-B", build.build_dir, "-G", generator(), *options]
        result = log.attempt(
            [*command, *reads.trace_options(build, listing)], cwd=build.build_dir, env=for_tools(build)
        )
        if not (build.build_dir / ".detecting").exists():
            break
    # On a full disk, CMake can exit 0 with files missing.
    if result.code or _files.is_full(build.build_dir) or not any(build.build_dir.glob(reads.REPLY)):
        raise log.failure(command, result, f"cannot configure {build.name}")
    unused = result.text.partition("Manually-specified variables were not used")[2].split()
    if names := [name for name in own_defines(build) if name.partition(":")[0] in unused]:
        log.say(f"warning: the project does not use the define {', '.join(names)}")


def run(build: Build, log: Log) -> Outcome:
    source = build.source / build.recipe.subdir
    if not (source / "CMakeLists.txt").is_file():
        shown = build.project.shown(source)
        raise Error(f"recipe {build.name}: {shown} has no CMakeLists.txt.", "Set subdir to its folder.")
    watch, edited = Watch(build), {""}
    while edited:
        listing = build.listing(build.source)
        with build.plan.budget.claim():
            watch.start()
            _cmake(build, source, log, listing)
        read = reads.collect(build)
        files, edited = watch.finish(read.files)
        matches = reads.matches(build, read.globs)
        new = set(build.listing(build.source)) - set(listing)
        edits.note_generated(
            build, [*new, *(name for name in edits.generated(build) if watch.touched(build.source / name))]
        )
        edited |= {str(build.source / name) for name in new} & set(matches)
    made = [name for name in _contents(build.build_dir) if not _is_kept(name)]
    vital = (name for name in made if name.endswith(".ninja") or name in ("CMakeCache.txt", "Makefile"))
    files |= build.project.cache.digests(build.build_dir / name for name in vital)
    present = [str(build.build_dir / name) for name in made if "CMakeFiles/" not in name and name[0] != "."]
    notes = Notes(read.globs, matches, build.project.settings.offline if read.fetches else None)
    return Outcome(Configuration(os.urandom(8).hex()), files, present, notes=notes)
