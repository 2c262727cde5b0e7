"""The work of the configure and build steps, for any builder: restore from the cache, or else do it and store it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import _lazy
from .._core import fs
from .._core.errors import Error, nearest
from .._core.log import Log
from .._trace.seen import ABOUT_PATHS, CONTENT, EXISTENCE, OUTPUT, Seen, World, path_of
from . import edits, inspection, places, stamps
from .builders.builder import Builder
from .builders.choice import SIGNS, builder_for, system
from .environment import for_tools
from .incremental import Incremental
from .plan import Build
from .shelf import Shelf
from .stamps import Configuration, Made, Outcome

# What only a later build in the same folder could use.
_NOT_KEPT = re.compile(
    r"\.(o|o\.d|gch)$|/\.ninja_|/\.git(/|$)|-subbuild(/|$)|/CMakeFiles/([\d.]+/.*(?<!\.cmake)|CMakeConfigureLog\.yaml)$"
)
_MOST_WARNINGS = 5


def configure(build: Build, log: Log) -> Outcome:
    name = system(build)
    folder = build.source / build.recipe.subdir
    signs = [] if build.recipe.system or build.recipe.commands else SIGNS[: 1 if name == "cmake" else None]
    seen = World(build.project).states(f"{EXISTENCE}{folder}/{sign}" for sign in signs)
    if name in ("cmake", "python") and build.recipe.name in build.plan.own:
        seen |= _lazy.preparation.prepare(build, name, log)
    else:
        fs.remove(build.python_dir)
    builder = builder_for(build, name)
    if restored := _restore(builder, name, log):
        return Outcome(Configuration(os.urandom(8).hex(), name, restored=True), seen | restored)
    if (before := stamps.load(build.stamp("configure"))) and before["system"] != name:
        _start_from_nothing(build)
    with _naming_the_compiler(build):
        configured = builder.configure(log)
    result = Configuration(os.urandom(8).hex(), name, configured.toolchain, complete=configured.complete)
    return Outcome(result, seen | configured.seen, unknown=configured.unknown)


@contextmanager
def _naming_the_compiler(build: Build) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if build.toolchain.prefix and re.search(
            "No such file|cannot find|Could NOT find|/usr/(include|lib)", str(error)
        ):
            error.args += (
                "The supplied compiler sees no library in /usr: list it in packages, or set compiler=system.",
            )
        raise


def _start_from_nothing(build: Build) -> None:
    build.receipt("build").unlink(missing_ok=True)
    build.log("build").unlink(missing_ok=True)  # with no receipt, it would tell of a build that was cut off
    for name in ("ledger.json", "copied.json", "build.events", "build.old", "build", "install"):
        fs.remove(build.variant_dir / name)


def _key(builder: Builder, name: str) -> object:
    build = builder.build
    pin = edits.pin(build)
    revision = [pin.commit, pin.version] if pin else build.recipe.sha256
    recipe = [build.recipe.outputs, build.is_needed, build.type]
    return [name, builder.description(), revision, fs.load(build.stamp("patch")), recipe]


def _may_share(build: Build) -> bool:
    return bool(build.project.build_cache) and build.is_pinned and not edits.find(build)


def _restore(builder: Builder, name: str, log: Log) -> Seen | None:
    """What the restored build rests on, and its files."""
    build = builder.build
    if not (build.project.build_cache and build.is_pinned):
        return None

    def make_room() -> None:
        if not _may_share(build):
            raise _Edited
        _start_from_nothing(build)
        builder.lay_out()

    shelf = Shelf(build, lambda: for_tools(build, name))
    try:
        restored = shelf.restore(_key(builder, name), build.folder, make_room)
    except _Edited:
        return None
    for reason in shelf.misses:
        log.note(f"An entry of the build cache does not fit, as {reason}.")
    if not restored:
        return None
    log.say("restored from the build cache")
    source = f"{build.source}/"
    edits.note_generated(
        build, [str(path).removeprefix(source) for path in restored.files if str(path).startswith(source)]
    )
    # CMake's own files are rewritten by ctest and by an install.
    files = (path for path in restored.files if "/CMakeFiles/" not in str(path) and path.name != "install_manifest.txt")
    history = (f"{CONTENT}{source}.git/{name}" for name in ("HEAD", "logs/HEAD") if build.recipe.git)
    return restored.seen | World(build.project).states([*history, *(f"{OUTPUT}{path}" for path in files)])


class _Edited(Exception):
    """The checkout holds edits, which `git describe --dirty` could show."""


def build(build: Build, log: Log) -> Outcome:
    configuration = build.configuration
    builder = builder_for(build, configuration.system)
    is_needed = build.is_needed
    seen: Seen = {}
    built = None
    if not configuration.restored:
        with _naming_the_compiler(build):
            built = Incremental(builder, log).run()
        log.show_warnings(_MOST_WARNINGS)
        seen = built.seen | (builder.install(log) if is_needed else {})
    _find_outputs(build, seen)
    inspection.check(build, seen if built else _configured(build), log)
    installed = fs.walk(build.install_dir) if is_needed else []
    if is_needed and not installed and configuration.system == "cmake":
        log.say("warning: it installs no files, so the recipes that need it will find nothing")
    results = [*build.outputs, *(build.install_dir / name for name in installed)]
    seen |= World(build.project).states(f"{OUTPUT}{path}" for path in results)
    if built and built.complete and configuration.complete and _may_share(build):
        _store(builder, seen, log)
    made = sorted(item for item in (seen if built else seen | _configured(build)).items() if item[0][0] == OUTPUT)
    if build.develop_dir.exists():
        seen |= _lazy.develop.refresh_package(build, log)
    return Outcome(Made(fs.digest(ascii(made).encode())), seen, installed, unknown=bool(built and built.unknown))


def _configured(build: Build) -> Seen:
    return fs.load(build.seen("configure")) or {}


def _find_outputs(build: Build, seen: Seen) -> None:
    """An output that the project wrote into its source gets a link in the build folder."""
    for name, output in zip(build.recipe.outputs, build.outputs, strict=True):
        if output.exists():
            continue
        in_source = (os.path.normpath(folder / name) for folder in (build.source / build.recipe.subdir, build.source))
        if written := next((path for path in in_source if OUTPUT + path in seen), None):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.unlink(missing_ok=True)
            output.symlink_to(written)
            continue
        made = [key[1:] for key in seen if key[0] == OUTPUT and "/CMakeFiles/" not in key]
        names = [path.removeprefix(f"{build.build_dir}/").removeprefix(f"{build.source}/") for path in made]
        elsewhere = [other for other in names if os.path.basename(other) == output.name]
        raise Error(
            f"{build.name} was built, but did not make {build.project.shown(output)}.",
            f"Did you mean {elsewhere[0]}?" if elsewhere else nearest(name, names),
            "Correct outputs or targets in its recipe.",
        )


def _below(folders: Iterable[Path]) -> Iterable[Path]:
    for folder in folders:
        for parent, names, files in os.walk(folder):
            yield from (Path(parent, name) for name in (*names, *files))


def _store(builder: Builder, built: Seen, log: Log) -> None:
    build, name = builder.build, builder.build.configuration.system
    seen = _configured(build) | built
    made = {Path(key[1:]) for key in seen if key[0] == OUTPUT}
    if not all(path.is_relative_to(build.folder) for path in made):  # into a source that is not ours
        return
    if name == "cmake":
        made.update(_below([build.build_dir]))
    # The recipes that need this one see all that it installed, and the objects of one that builds in a copy.
    keeps_objects = name != "cmake" and build.is_needed

    def is_kept(path: Path) -> bool:
        is_result = path in build.outputs or path.is_relative_to(build.install_dir)
        return is_result or (keeps_objects and path.suffix == ".o") or not _NOT_KEPT.search(str(path))

    files = list(filter(is_kept, made))
    # The key has the commit and its description in place of the clone's own files, which differ for each clone.
    left_out = (
        build.build_dir,
        build.install_dir,
        build.toolchain_file,
        build.python_dir / "tools.json",
        build.source / ".git",
    )
    ours = tuple(f"{path}/" for path in left_out)
    inputs = {
        key: state
        for key, state in seen.items()
        if key[0] not in ABOUT_PATHS or not f"{path_of(key)}/".startswith(ours)
    }
    shelf = Shelf(build, lambda: for_tools(build, name))
    bound = shelf.store(_key(builder, name), inputs, build.folder, files)
    is_here = any(shelf.places[label].startswith(str(build.project.work)) for label in bound)
    if is_here and places.PLAIN.fullmatch(str(build.folder)) and build.type == "Release":
        log.say("note: a binary holds the path of this project, so the build cache can restore it only here")
