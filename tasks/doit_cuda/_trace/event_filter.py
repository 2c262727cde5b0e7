"""Drops the events that say nothing about a build's result, and gives each remaining path one spelling."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._core.credentials import redact
from .._nvcc.launcher_setup import SCRATCH_PREFIX
from .events import CHANGES, Action, Event
from .inputs import Input, Kind
from .variable_use import variable_asked_for

_HARDWARE_FILES = ("/dev/nvidia", "/proc/driver/nvidia", "/proc/cpuinfo")
# What lies here describes the moment, or is a device. /dev/shm holds ordinary files.
_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_BYTECODE = re.compile(r"/__pycache__/([^./]+)\.[^/]*\.pyc$")


class EventFilter:
    def __init__(self, folders: Iterable[Path], sentinel: Path, env: Mapping[str, str]) -> None:
        """A path in one of `folders` is spelt with that folder, whatever links lead there; the first that fits wins.

        `sentinel` is an empty folder at the start of PATH, so each search for a program shows as a miss in it.
        """
        self._spelling_of = {f"{os.path.realpath(folder)}/": f"{folder}/" for folder in folders}
        self.sentinel = str(sentinel)
        self.path_folders = {os.path.normpath(folder) for folder in env["PATH"].split(":")}
        #: What lies in these folders is neither an input nor an output.
        self.ignored_folders: tuple[str, ...] = ()
        # nvcc opens the temporary folder as if to list it.
        self._temporary = {"/tmp", *(os.path.normpath(env[name]) for name in ("TMPDIR", "TMP", "TEMP") if name in env)}

    def normalize(self, path: str) -> str:
        """Links stay in the path where they can, so that we notice when one leads elsewhere."""
        before, dots, after = f"{path}/".rpartition("/../")
        if dots:
            path = f"{os.path.realpath(before + dots)}/{after}"
        path = os.path.normpath(path).replace("//", "/")
        for real, spelling in self._spelling_of.items():
            if f"{path}/".startswith(real):
                return (spelling + f"{path}/".removeprefix(real)).removesuffix("/")
        return path

    def is_in_own_folder(self, path: str) -> bool:
        return path.startswith(tuple(self._spelling_of.values()))

    def interpret(self, event: Event) -> Event | Input | None:
        """Returns the event with its path normalized, or the input that it stands for, or None if it says nothing."""
        if event.action is Action.GET_VARIABLE:
            return variable_asked_for(event.path)
        if event.action is Action.BE_REFUSED:
            return Input(Kind.OFFLINE, event.path)
        if event.action in (Action.CONNECT, Action.FIND_CHILD_KILLED):
            return event
        if redact(event.path) != event.path and not event.was_found:  # git first takes a URL for a local path
            return None
        path = self.normalize(event.path)
        if _VOLATILE.match(path):
            asks_for_hardware = event.action is Action.READ and event.was_found and path.startswith(_HARDWARE_FILES)
            return Input(Kind.HARDWARE) if asks_for_hardware else None
        if path in self._temporary or path.startswith(self.ignored_folders) or path == self.sentinel:
            return None
        if f"/{SCRATCH_PREFIX}" in path:
            return None
        folder, _, name = path.rpartition("/")
        if folder == self.sentinel:
            return Input(Kind.PATH_SEARCH, name)
        above_sentinel = os.path.dirname(self.sentinel)
        if path.startswith(f"{above_sentinel}/") or (event.action is Action.LIST and path == above_sentinel):
            return Input(Kind.VARIABLE, "PATH")  # CMake looks for packages beside the folders of PATH
        if event.action not in CHANGES:
            path = _BYTECODE.sub(r"/\1.py", path)  # Python trusts its bytecode by the source's time and size
        start = event.path.rpartition("/../")[0]
        has_link = start and os.path.realpath(start) != os.path.normpath(start)
        return Event(event.action, path, event.was_found, start if has_link else "")
