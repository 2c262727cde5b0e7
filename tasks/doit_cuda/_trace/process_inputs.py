"""Turns what one process looked at into the inputs that its result rests on."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from .events import NINJA, Action, Event, Process
from .inputs import Input, Kind
from .variable_use import list_variables

_KIND_OF = {
    Action.READ: Kind.CONTENT,
    Action.LOAD_LIBRARY: Kind.CONTENT,
    Action.STAT: Kind.CONTENT,
    Action.ACCESS: Kind.EXISTENCE,
    Action.READ_LINK: Kind.EXISTENCE,
    Action.RESOLVE: Kind.REAL_PATH,
    Action.LIST: Kind.LISTING,
    Action.GLOB: Kind.GLOB,
}
_ASKS_HARDWARE = ("nvidia-smi", "__nvcc_device_query")
_MACRO_WITH_PLACE = re.compile(r"\0-D\0?[^\0]*/\.work/")
_NATIVE_OPTION = re.compile(r"-(march|mtune|mcpu|arch|-gpu-architecture)[= ]native")
_CMAKE_MEASURES_FILES = re.compile(r"file\s*\(\s*(SIZE|TIMESTAMP)|IS_NEWER_THAN", re.I)
_CMAKE_ASKS_HARDWARE = re.compile(r"cmake_host_system_information|ARCHITECTURES_NATIVE|/proc/", re.I)
_MESON_MEASURES_FILES = re.compile(r"\.\s*size\s*\(")
_CMAKES_OWN_MODULE = re.compile(r"/cmake-[\d.]+/Modules/")


def list_inputs(process: Process, events: Collection[Event], given: set[Input], path_folders: set[str]) -> set[Input]:
    """`events` are about files, and `given` are the inputs that the process's other events stand for."""
    if process.name.startswith("CMakeDetermineCompilerABI"):  # it lists the GPUs, which few projects use
        return set()
    if process.is_launcher:
        return given | {Input(_KIND_OF[event.action], event.path) for event in events}
    inputs = {*given, Input(Kind.CONTENT, process.program)}
    files_read = [event.path for event in events if event.action is Action.READ and event.was_found]
    libraries = [event.path for event in events if event.action is Action.LOAD_LIBRARY]
    inputs |= list_variables(process, files_read, libraries)
    inputs |= {Input(Kind.LIBRARY_SEARCH, os.path.basename(path)) for path in libraries}
    if process.name in _ASKS_HARDWARE or _NATIVE_OPTION.search(" ".join(process.arguments)):
        inputs.add(Input(Kind.HARDWARE))

    is_cmakes = process.parent and process.parent.name == "cmake"  # it always asks, and few projects use the answer
    if process.name == "uname" and {"-r", "-a"}.intersection(process.arguments) and not is_cmakes:
        inputs.add(Input(Kind.KERNEL))
    if process.name == "nvcc":  # it only adds to this variable, for the programs that it starts
        inputs.discard(Input(Kind.VARIABLE, "LD_LIBRARY_PATH"))

    if process.name.startswith(("cc1", "clang")) and _MACRO_WITH_PLACE.search("\0".join(process.arguments)):
        inputs.add(Input(Kind.PLACE))  # a compiler may store the macro's text in pieces that no search finds

    kind_of = dict(_KIND_OF)
    has_own_log = any(path.endswith("/.ninja_log") for path in files_read)
    if process.name in NINJA and not has_own_log:  # then it runs every command, and no time decides anything
        kind_of[Action.STAT] = Kind.EXISTENCE
    if process.name == "cmake":
        scripts = _read_cmake_scripts(files_read)
        # It looks at each source, only to know that it is there.
        if "-E" not in process.arguments and not _CMAKE_MEASURES_FILES.search(scripts):
            kind_of[Action.STAT] = Kind.EXISTENCE
        if not _CMAKE_ASKS_HARDWARE.search(scripts):  # it always reads /proc/cpuinfo
            inputs.discard(Input(Kind.HARDWARE))
        if "$ENV{PATH}" in scripts:  # it always asks for PATH, to search it
            inputs.add(Input(Kind.VARIABLE, "PATH"))
        inputs.update(Input(Kind.CONTENT, path) for path in _list_copies_up_to_date(events))

    if _is_meson_setup(process) and not _MESON_MEASURES_FILES.search(_read_meson_scripts(files_read)):
        kind_of[Action.STAT] = Kind.EXISTENCE

    searched = {each.path for each in given if each.kind is Kind.PATH_SEARCH}
    for event in events:
        folder, _, name = event.path.rpartition("/")
        if event.resolved_start:
            inputs.add(Input(Kind.REAL_PATH, event.resolved_start))
        if event.action is Action.WALK:
            inputs.update(_list_tree(event.path))
        elif event.was_found:
            inputs.add(Input(kind_of[event.action], event.path))
        elif not (name in searched and folder in path_folders):  # PATH_SEARCH stands for those misses
            inputs.add(Input(Kind.EXISTENCE, event.path))
    return inputs


def _list_copies_up_to_date(events: Iterable[Event]) -> list[str]:
    """file(COPY) does not read a file whose copy has the same name and time."""
    alike = defaultdict(list)
    for path in {event.path for event in events if event.action is Action.STAT and event.was_found}:
        if os.path.isfile(path):
            alike[os.path.basename(path), int(os.path.getmtime(path))].append(path)
    return [path for paths in alike.values() if len(paths) > 1 for path in paths]


def _read_cmake_scripts(files: Iterable[str]) -> str:
    """Returns the text of the project's own scripts."""
    scripts = (path for path in files if path.endswith(("CMakeLists.txt", ".cmake")) and os.path.isfile(path))
    return "\n".join(Path(path).read_text(errors="replace") for path in scripts if not _CMAKES_OWN_MODULE.search(path))


def _is_meson_setup(process: Process) -> bool:
    return any(os.path.basename(word) == "meson" and after == "setup" for word, after in pairwise(process.arguments))


def _read_meson_scripts(files: Iterable[str]) -> str:
    scripts = (path for path in files if path.endswith("/meson.build") and os.path.isfile(path))
    return "\n".join(Path(path).read_text(errors="replace") for path in scripts)


def _list_tree(top: str) -> Iterator[Input]:
    yield Input(Kind.CONTENT, top)
    for folder, subfolders, files in os.walk(top):
        yield Input(Kind.LISTING, folder)
        yield from (Input(Kind.CONTENT, os.path.join(folder, name)) for name in (*subfolders, *files))
