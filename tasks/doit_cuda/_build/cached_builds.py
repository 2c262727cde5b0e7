"""Keeps whole builds in the build cache, and restores them."""

import os
import re
from pathlib import Path

from .._core import fs
from .._core.cache import MISSING
from .._core.log import Log
from .._trace.inputs import PATH_KINDS, Kind, States, paths_of, states_of
from . import placeholders, strays
from .build_cache import BuildCache
from .build_folder import remove_build
from .builders.builder import Builder
from .builders.cmake_options import toolchain_file
from .environment import python_tools_file, tool_environment
from .fetches import pins
from .plan import Build
from .relocation import PLAIN_PATH
from .sources import edits
from .sources.repository import Repository

# Only CMake and Ninja themselves have a use for these files, in a later build.
_CMAKE_INTERMEDIATE = re.compile(
    r"/CMakeFiles/(.*\.(o|o\.d|gch)|[\d.]+/.*(?<!\.cmake)|CMakeConfigureLog\.yaml)$|/\.ninja_|-subbuild(/|$)"
)


def _make_key(builder: Builder, system: str) -> object:
    build = builder.build
    pin = edits.load_pin(build)
    revision = [pin.commit, pin.version, Repository(build.source).list_tags()] if pin else build.recipe.sha256
    recipe = [build.recipe.subdir, placeholders.fill_env(build), build.recipe.outputs, build.is_needed, build.type]
    return [system, builder.describe(), revision, fs.load(build.stamp("patch")), recipe, pins.describe(build)]


def _uses_cache(build: Build, system: str) -> bool:
    """Edits to a `path` are served better by replayed jobs. A locked project's first build is what CI repeats."""
    is_first_locked = system == "cmake" and build.project.lock.in_force and not build.stamp("build").exists()
    return bool(build.project.build_cache) and (build.is_pinned or is_first_locked)


def _is_as_pinned(build: Build) -> bool:
    """`git describe --dirty` could show the user's edit, or another commit that is checked out."""
    pin, head = edits.load_pin(build), build.source / ".git/HEAD"
    is_edited = edits.find_edits(build) or edits.find_edits_of_leader(build)
    return not is_edited and (not pin or head.read_text().strip() == pin.commit)


def restore(builder: Builder, system: str, log: Log) -> States | None:
    """Returns the states of what the restored build rests on and of its files, or None if no entry fits."""
    build = builder.build
    if not _uses_cache(build, system) or pins.is_being_recorded(build):
        return None

    def make_room() -> bool:
        if not _is_as_pinned(build):
            return False
        remove_build(build)
        if system != "cmake":  # an entry holds only what the build changed in its copy of the source
            builder.folder.reset()
        return True

    cache = BuildCache(build, tool_environment(build, system))
    restored = cache.restore(_make_key(builder, system), build.folder, make_room)
    for reason in cache.misses:
        log.note(f"An entry of the build cache does not fit, as {reason}.")
    if not restored:
        return None
    log.say("restored from the build cache")
    in_source = (path for path in restored.files if path.is_relative_to(build.source))
    edits.note_generated(build, [str(path.relative_to(build.source)) for path in in_source])
    places = (*build.own_folders, build.source)
    beside = (str(path) for path in restored.files if not any(map(path.is_relative_to, places)))
    strays.note(build, "build", dict.fromkeys(beside, MISSING))
    # ctest and an install rewrite CMake's own files.
    files = [path for path in restored.files if "/CMakeFiles/" not in str(path) and path.name != "install_manifest.txt"]
    history = [build.source / ".git/HEAD", build.source / ".git/logs/HEAD"] if build.recipe.git else []
    project = build.project
    tags = states_of(project, Kind.LISTING, build.source.glob(".git/**/refs/tags") if history else [])
    copies = [] if system == "cmake" else [build.build_dir / name for name in fs.walk(build.build_dir)]
    states = restored.states | tags | states_of(project, Kind.CONTENT, history)
    return states | states_of(project, Kind.VERSION, copies) | states_of(project, Kind.OUTPUT, files)


def store(builder: Builder, states: States, log: Log) -> None:
    """`states` are those of both the configure step and the build step."""
    build, system = builder.build, builder.build.configuration.system
    if not _uses_cache(build, system) or not _is_as_pinned(build):
        return
    made = set(map(Path, paths_of(states, Kind.OUTPUT)))
    if not all(path.is_relative_to(build.folder) for path in made):  # we could not put back what it wrote elsewhere
        return
    for top in (build.build_dir, build.install_dir) if system == "cmake" else ():
        for folder, subfolders, files in os.walk(top):
            made.update(Path(folder, name) for name in (*subfolders, *files))

    def is_worth_keeping(path: Path) -> bool:
        if path in build.outputs or path.is_relative_to(build.install_dir):
            return True
        if path.is_relative_to(build.python_dir):  # the configure step makes this before it restores
            return False
        is_intermediate = system == "cmake" and _CMAKE_INTERMEDIATE.search(str(path))
        return not is_intermediate and ".git" not in path.relative_to(build.folder).parts

    # The key has the commit and its tags in place of the clone's own files, which differ for each clone.
    own = [
        *build.own_folders,
        build.configured_dir,
        toolchain_file(build),
        python_tools_file(build),
        *([] if build.recipe.path else [build.source / ".git"]),
    ]
    own_prefixes = tuple(f"{path}/" for path in own)
    inputs = {
        each: state
        for each, state in states.items()
        if not (each.kind in PATH_KINDS and f"{each.path}/".startswith(own_prefixes))
    }
    cache = BuildCache(build, tool_environment(build, system))
    fixed_folders = cache.store(_make_key(builder, system), inputs, build.folder, list(filter(is_worth_keeping, made)))
    is_fixed_here = any(folder.startswith(str(build.project.work)) for folder in fixed_folders)
    if is_fixed_here and PLAIN_PATH.fullmatch(str(build.folder)) and build.type == "Release":
        log.say("note: a built file holds this project's path, so the build cache can restore it only here")
