"""Drops the events that say nothing about a build's result, and gives each remaining path one spelling."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from .events import Action, Event, Process, Start
from .inputs import Input, Kind
from .script_variables import variable_inputs

_HARDWARE_FILES = ("/dev/nvidia", "/proc/driver/nvidia", "/proc/cpuinfo")
_VOLATILE = re.compile(r"/(proc|sys|dev|run)(/|$)|/etc/(gitconfig|localtime)$|.*/\.gitconfig$|.*/\.config/git(/|$)")
_BYTECODE = re.compile(r"/__pycache__/([^./]+)\.[^/]*\.pyc$")


class EventFilter:
    def __init__(
        self, processes: Iterable[Process], work: Path, sentinel: Path, env: Mapping[str, str], ignored: Iterable[str]
    ) -> None:
        """`sentinel` is an empty folder at the start of PATH, so each search for a program shows as a miss in it.

        What lies in the `ignored` folders is neither an input nor an output.
        """
        self.work = f"{work}/"
        self._real_work = f"{os.path.realpath(work)}/"
        self._realpath = cache(os.path.realpath)
        self._sentinel = str(sentinel)
        self._ignored = tuple(ignored)
        self._path_folders = {os.path.normpath(folder) for folder in env["PATH"].split(":")}
        #: nvcc opens the temporary folder as if to list it, and Slurm gives each job another.
        self.temporary = {"/tmp", *(os.path.normpath(env[name]) for name in ("TMPDIR", "TMP", "TEMP") if name in env)}
        events = {event for process in processes for event in process.events}
        self._searched = {os.path.basename(event.path) for event in events if event.path.startswith(self._sentinel)}
        self.used_network = any(event.action is Action.CONNECT for event in events)
        self._meanings = {event: self._interpret(event) for event in events}

    def split(self, process: Process) -> tuple[list[Event], set[Input]]:
        """Returns a process's events about files, and the inputs that its other events stand for."""
        meanings = [self._meanings[event] for event in process.events]
        inputs = {each for each in meanings if isinstance(each, Input)}
        inputs.add(Input(Kind.CONTENT, self._normalize(process.program)))
        return [each for each in meanings if isinstance(each, Event)], inputs

    def paths_looked_up(self, *, found: bool) -> set[str]:
        """Returns the paths that some process looked for and found, or else looked for in vain."""
        events = (each for each in self._meanings.values() if isinstance(each, Event) and each.was_found == found)
        return {event.path for event in events if event.action not in (Action.WRITE, Action.RENAME_TO, Action.GLOB)}

    def files_in_arguments(self, start: Start) -> set[str]:
        """A file may be a whole argument, or follow an option as in --input=FILE and -IFILE."""
        names = {name for word in start.arguments for name in (word, word.partition("=")[2], word[2:]) if name}
        return set(filter(os.path.isfile, (self._normalize(os.path.join(start.folder, name)) for name in names)))

    def _normalize(self, path: str) -> str:
        """Links stay in the path where they can, so that we notice when one leads elsewhere."""
        before, dots, after = f"{path}/".rpartition("/../")
        if dots:
            path = f"{self._realpath(before + dots)}/{after}"
        path = os.path.normpath(path).replace("//", "/")
        if path.startswith(self._real_work):
            path = self.work + path.removeprefix(self._real_work)
        # Python trusts its bytecode by the source's time and size.
        return _BYTECODE.sub(r"/\1.py", path)

    def _interpret(self, event: Event) -> Event | Input | None:
        if event.action is Action.GET_VARIABLE:
            return next(iter(variable_inputs([event.path])), None)
        if event.action is Action.CONNECT:
            return None
        path = self._normalize(event.path)
        if _VOLATILE.match(path):
            asks_for_hardware = event.action is Action.READ and event.was_found and path.startswith(_HARDWARE_FILES)
            return Input(Kind.HARDWARE) if asks_for_hardware else None
        if path in self.temporary or path.startswith(self._ignored) or path == self._sentinel:
            return None
        folder, _, name = path.rpartition("/")
        if folder == self._sentinel:
            return Input(Kind.PATH_SEARCH, name)
        is_listed = event.action is Action.LIST and event.was_found
        above_sentinel = os.path.dirname(self._sentinel)
        if path.startswith(f"{above_sentinel}/") or (is_listed and path == above_sentinel):
            return Input(Kind.VARIABLE, "PATH")  # CMake looks for packages beside the folders of PATH
        is_miss_of_a_search = not event.was_found and folder in self._path_folders and name in self._searched
        if is_miss_of_a_search or (is_listed and path in self._path_folders):
            return None
        return Event(event.action, path, event.was_found)
