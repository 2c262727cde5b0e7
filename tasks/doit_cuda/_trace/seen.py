"""What a step saw of the world, and whether the world still looks that way."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from .._core import fs
from .._core.cache import FOLDER, MISSING
from .._project.project import Project

#: The state of each thing that was seen. A key is one of the letters below, and then a path or a name.
Seen = dict[str, str]

CONTENT = "r"  # and whether it is executable
OUTPUT = "o"  # the same, of a file that the step made; listings leave these out
EXISTENCE = "e"  # whether it is there, as what, and where it leads if it is a link
PRESENCE = "t"  # only whether it is there
LISTING = "l"
SOURCES = "d"  # a listing without the documents
SUFFIXES = "m"  # FOLDER\0.c .h: a listing of the names with these endings
GLOB = "g"
VARIABLE = "v"
SEARCH = "p"  # the program of this name that PATH leads to
HARDWARE = "h"
LISTINGS = (LISTING, SOURCES, SUFFIXES)
ABOUT_PATHS = (CONTENT, OUTPUT, EXISTENCE, PRESENCE, GLOB, *LISTINGS)

# What editors, Python, version control and doit leave in a folder.
_LITTER = re.compile(r"\..*\.sw[a-p]x?|.*~|\.#.*|#.*#|4913|\.DS_Store|\.nfs\w+|__pycache__|\.git|\.doit\.db.*")
_DOCUMENT = re.compile(r"(README|LICEN[CS]E|COPYING|CHANGELOG|NOTICE)(\.txt)?|.*\.(md|rst)|\.git\w+", re.I)


def is_litter(name: str) -> bool:
    return bool(_LITTER.fullmatch(name))


def is_document(name: str) -> bool:
    return bool(_DOCUMENT.fullmatch(name))


def path_of(key: str) -> str:
    return key[1:].partition("\0")[0]


def _digest(words: Iterable[str]) -> str:
    return fs.digest(os.fsencode("\0".join(words)))


class World:
    """The world at one moment: each state is looked up once."""

    def __init__(
        self,
        project: Project,
        env: Callable[[], Mapping[str, str]] = dict,
        outputs: Iterable[str] = (),
        spelt: Callable[[str], str] = str,
    ) -> None:
        """`env` gives the tools' environment. `spelt` rewrites the paths in a state, for use in another place."""
        self._project, self._get_env, self._spelt = project, env, spelt
        self._unlisted = {*outputs, *map(str, project.own_folders)}
        self._states: Seen = {}
        self._statuses: dict[str, os.stat_result | None] = {}

    @classmethod
    def of(cls, seen: Seen, project: Project, env: Callable[[], Mapping[str, str]] = dict) -> World:
        return cls(project, env, (key[1:] for key in seen if key[0] == OUTPUT))

    @cached_property
    def env(self) -> Mapping[str, str]:
        return self._get_env()

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                self._statuses[path] = os.stat(path)
            except (OSError, ValueError):
                self._statuses[path] = None
        return self._statuses[path]

    def state(self, key: str) -> str:
        if key not in self._states:
            self._states[key] = self._look(key[0], key[1:])
        return self._states[key]

    def states(self, keys: Iterable[str]) -> Seen:
        known = self._states.get
        return {key: known(key) or self.state(key) for key in keys}

    def changed(self, seen: Seen) -> Iterator[str]:
        known = self._states.get
        return (key for key, state in seen.items() if (known(key) or self.state(key)) != state)

    def _look(self, kind: str, subject: str) -> str:
        if kind in (CONTENT, OUTPUT):
            state = self._content(subject)
            # A folder is shared by the jobs that fill it. A link to one is the work of one job.
            return self._existence(subject) if (kind, state) == (OUTPUT, FOLDER) else state
        if kind == EXISTENCE:
            return self._existence(subject)
        if kind == PRESENCE:
            return "there" if os.path.lexists(subject) else MISSING
        if kind in LISTINGS:
            return self._listing(kind, *subject.split("\0"))
        if kind == GLOB:
            matches = (path for path in glob.glob(subject) if self._is_listed(path))
            return _digest(sorted(map(self._spelt, matches)))
        if kind == VARIABLE:  # as a digest, since it may be a password
            return _digest([self._spelt(self.env[subject])]) if subject in self.env else MISSING
        if kind == SEARCH:
            places = (os.path.join(folder, subject) for folder in self.env.get("PATH", "").split(":"))
            return self._spelt(next((path for path in places if self._existence(path).startswith("program")), MISSING))
        return _hardware()

    def _content(self, path: str) -> str:
        if not (status := self.status(path)):
            return MISSING
        digest = self._project.cache.digest(path, status)
        return f"{digest}+x" if stat.S_ISREG(status.st_mode) and status.st_mode & 0o111 else digest

    def _existence(self, path: str) -> str:
        if not (status := self.status(path)):
            return MISSING
        kind = FOLDER if stat.S_ISDIR(status.st_mode) else "program" if status.st_mode & 0o111 else "file"
        with suppress(OSError):
            return f"{kind} at {self._spelt(os.readlink(path))}"
        return kind

    def _is_listed(self, path: str) -> bool:
        return path not in self._unlisted and not is_litter(os.path.basename(path))

    def _listing(self, kind: str, folder: str, suffixes: str = "") -> str:
        try:
            names = [name for name in os.listdir(folder) if self._is_listed(os.path.join(folder, name))]
        except OSError:
            return MISSING
        if folder.endswith("-packages"):  # a build does not rest on its own install
            ours = {path for entry in (fs.load(self._project.developed) or {}).values() for path in entry["files"]}
            names = [name for name in names if f"{folder}/{name}" not in ours]
        if kind != LISTING:
            names = [name for name in names if not is_document(name)]
        if kind == SUFFIXES:
            names = [name for name in names if os.path.splitext(name)[1] in suffixes.split()]
        return _digest(sorted(names))

    def describe(self, key: str, was: str) -> str:
        """How the thing differs from what was seen."""
        kind = key[0]
        if kind == VARIABLE:
            return f"{key[1:]} changed"
        if kind == SEARCH:
            return f"PATH leads to another {key[1:]}"
        if kind == HARDWARE:
            return "it was built for another CPU or GPU"
        path = self._project.shown(path_of(key))
        if self.state(key) == MISSING:
            return f"{path} is missing"
        if was == MISSING:
            return f"{path} is new"
        if kind == GLOB:
            return f"the files that match {path} changed"
        return f"the list of files in {path} changed" if kind in LISTINGS else f"{path} changed"


def _hardware() -> str:
    lines = set()
    for path in ("/proc/cpuinfo", *glob.glob("/proc/driver/nvidia/gpus/*/information")):
        with suppress(OSError), open(path, errors="replace") as file:
            lines |= {
                line for line in file if line.startswith(("model name", "flags", "Features", "CPU part", "Model:"))
            }
    return _digest(sorted(lines))
