"""From what processes did to jobs: the commands that a build tool starts, each with its inputs and outputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from .._core import fs
from . import events, variables
from .events import Events, Process, Start
from .seen import CONTENT, EXISTENCE, GLOB, HARDWARE, LISTING, SEARCH, SOURCES, SUFFIXES, VARIABLE

#: The job of a Python backend, and that of the CMake that it has configure.
BACKEND, BACKENDS_CMAKE = "backend", "backend's cmake"
#: With its number, the job of one of a recipe's commands.
COMMAND = "command "
#: They are no job's outputs, and Meson reads them.
NINJAS_OWN = ("/.ninja_log", "/.ninja_deps")
_MAKE, _NINJA = ("make", "gmake"), ("ninja", "ninja-build")
# They have a server do the work, which we do not see.
_CLIENTS = ("sccache", "docker", "podman", "bazel", "ssh", "icecc")
# Static, and it only reports on the system's libraries.
_HARMLESS = ("ldconfig", "ldconfig.real")
_ASKS_HARDWARE = ("nvidia-smi", "__nvcc_device_query")
_HARDWARE_FILES = ("/dev/nvidia", "/proc/driver/nvidia", "/proc/cpuinfo")
_PASSING = re.compile(r"/(proc|sys|dev|run)(/|$)|/etc/(gitconfig|localtime)$|.*/\.gitconfig$|.*/\.config/git(/|$)")
_BYTECODE = re.compile(r"/__pycache__/([^./]+)\.[^/]*\.pyc$")
_NATIVE = re.compile(r"-(march|mtune|mcpu|arch|-gpu-architecture)[= ]native")
_CMAKE_MEASURES = re.compile(r"file\s*\(\s*(SIZE|TIMESTAMP)|IS_NEWER_THAN", re.I)
_CMAKE_ASKS_HARDWARE = re.compile(r"cmake_host_system_information|ARCHITECTURES_NATIVE|/proc/", re.I)
_CMAKES_OWN = re.compile(r"/cmake-[\d.]+/Modules/")
_BY_ENDING = re.compile(r"([^-!]\S* )*(-type f )?(-name \*\.(c|cc|cpp|cxx|cu|cuh|h|hpp)( -o | \)| -type f)*)+")
_NOT_CONFIGURING = frozenset(("--build", "--install", "--version", "-E", "-P"))
_MAKES_OWN_SUFFIXES = {".c", ".cc", ".cpp", ".C", ".s", ".S", ".y", ".l", ".mk"}


@dataclass(eq=False)
class Job:
    """One command with all its processes, less those that a build tool among them starts."""

    key: str
    parent: Job | None = None
    #: For Ninja's jobs and a backend's CMake: the command's digest.
    command: str = ""
    finished: bool = False
    runs_a_tool: bool = False
    #: Keys as in seen.py.
    inputs: set[str] = field(default_factory=set)
    #: Paths that it wrote, made or removed.
    outputs: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)
    #: Files whose times its build tool compared: the tool knows what to do when they change.
    known: set[str] = field(default_factory=set)


def digest(*words: str) -> str:
    return fs.digest(os.fsencode("\0".join(words)))[:16]


def is_tool(process: Process) -> bool:
    return process.name in (*_MAKE, *_NINJA)


def _is_left_out(process: Process) -> bool:
    """The first lists the GPUs, which few projects use. The second keeps make's lists of headers, as Ninja its own."""
    return process.name.startswith("CMakeDetermineCompilerABI") or process.arguments[1:3] == ["-E", "cmake_depends"]


def _finds_sources(process: Process) -> bool:
    """As in `find src -name '*.cu'`, which no document can change."""
    return process.name == "find" and bool(_BY_ENDING.fullmatch(" ".join(process.arguments[1:])))


@cache
def _holds(program: str, sign: bytes, within: int) -> bool:
    try:
        with open(program, "rb") as file:
            return sign in file.read(within)
    except OSError:
        return False


class Trace:
    def __init__(
        self, log: Events, work: Path, sentinel: Path, env: Mapping[str, str], passing: Iterable[str] = ()
    ) -> None:
        """`sentinel` is an empty folder at the start of the tools' PATH: each search passes through it.

        What lies in the folders of `passing` is neither an input nor an output.
        """
        self._passing = tuple(passing)
        self.jobs: dict[str, Job] = {}
        self.processes = log.processes
        #: The inputs of each process.
        self.inputs: dict[Process, set[str]] = {}
        self.found: set[str] = set()
        self.missed: set[str] = set()
        self.used_network = False
        self.unobserved = [start for start in log.unobserved if os.path.basename(start.path) not in _HARMLESS]
        self._work = (f"{os.path.realpath(work)}/", f"{work}/")
        self._sentinel, self._above_sentinel = str(sentinel), str(sentinel.parent)
        self._path_folders = {os.path.normpath(folder) for folder in env["PATH"].split(":")}
        # nvcc opens it as if to list it, and Slurm gives each job another.
        self._temporary = {"/tmp", *(os.path.normpath(env[name]) for name in ("TMPDIR", "TMP", "TEMP") if name in env)}
        self._scripts = variables.Scripts()
        self.canonical = cache(self._canonical)
        self._real = cache(os.path.realpath)
        self._meanings: dict[str, tuple[str, str] | str] = {}
        self.job_of: dict[Process, Job] = {}
        every = set().union(*(process.events for process in log.processes))
        self._searched = {os.path.basename(event[1:]) for event in every if event.startswith(self._sentinel, 1)}
        tools = []
        for process in log.processes:
            job = self.job_of[process] = self._job(process)
            if process.name in _CLIENTS or _holds(process.program, b"Go\0\0", 4096):  # Go makes its own system calls
                self.unobserved.append(process.start._replace(path=process.program))
            if is_tool(process):
                tools.append(process)
            elif not _is_left_out(process):
                self._add(process, job)
        for process in tools:
            self._add_tool(process, self.job_of[process])

    @property
    def outputs(self) -> set[str]:
        return {path for job in self.jobs.values() for path in job.outputs}

    def _canonical(self, path: str) -> str:
        """Links are kept where they can be, so that one which leads elsewhere later is noticed."""
        above, dots, below = f"{path}/".rpartition("/../")
        path = os.path.normpath(f"{self._real(above + dots)}/{below}" if dots else path)
        path = path[1:] if path.startswith("//") else path
        real_work, work = self._work
        path = work + path.removeprefix(real_work) if path.startswith(real_work) else path
        # Python trusts its bytecode by the source's time and size.
        return _BYTECODE.sub(r"/\1.py", path) if path.endswith(".pyc") else path

    def _job(self, process: Process) -> Job:
        parent = process.start.parent
        if not parent:
            key = process.start.arguments[0]
            return self.jobs.setdefault(key, Job(key))
        outer = self.job_of[parent]
        if outer.key == BACKEND:
            return self._of_backend(process, outer)
        # What make captures, as in $(shell), becomes part of the Makefile.
        captured = parent.name in _MAKE and process.stdout != parent.stdout
        if not is_tool(parent) or captured or process.pid == parent.pid:
            return outer
        key = digest(outer.key, process.folder, *process.arguments)
        job = self.jobs.setdefault(key, Job(key, outer, digest(process.arguments[-1]) if parent.name in _NINJA else ""))
        job.finished = process.pid in parent.reaped
        return job

    def _of_backend(self, process: Process, backend: Job) -> Job:
        """A backend's job is always done again, so the tools that it starts are no part of it."""
        if is_tool(process):
            key = digest(process.name, process.folder)
            return self.jobs.setdefault(key, Job(key))
        if process.name != "cmake" or _NOT_CONFIGURING.intersection(process.arguments):
            return backend
        job = self.jobs.setdefault(BACKENDS_CMAKE, Job(BACKENDS_CMAKE, runs_a_tool=True))
        temporary = rf"({'|'.join(map(re.escape, self._temporary))})/tmp\w{{8}}"  # as Python's tempfile names them
        job.command = digest(job.command, *(re.sub(temporary, "", word) for word in process.arguments[1:]))
        return job

    def _paths(self, process: Process, inputs: set[str]) -> list[tuple[str, str]]:
        """Each event that is about a file, with its canonical path. The others go to `inputs`."""
        for event in process.events.difference(self._meanings):  # most processes repeat another's events
            self._meanings[event] = self._meaning(event[0], event[1:])
        meanings = [self._meanings[event] for event in process.events]
        inputs.update(each for each in meanings if each and isinstance(each, str))
        return [each for each in meanings if isinstance(each, tuple)]

    def _meaning(self, letter: str, subject: str) -> tuple[str, str] | str:
        """A letter and a path for an event about a file. For any other, the input that it stands for, or ""."""
        if letter == events.VARIABLE:
            return VARIABLE + subject if variables.counts(subject) else ""
        if letter == events.NETWORK:
            self.used_network = True
            return ""
        if _PASSING.match(path := self.canonical(subject)):
            return HARDWARE if path.startswith(_HARDWARE_FILES) and letter == events.READ else ""
        if path in self._temporary or path.startswith(self._passing) or path == self._sentinel:
            return ""
        folder, _, name = path.rpartition("/")
        if folder == self._sentinel:
            return SEARCH + name
        if path.startswith(f"{self._above_sentinel}/") or (path, letter) == (self._above_sentinel, events.LIST):
            return f"{VARIABLE}PATH"  # CMake looks for packages beside the folders of PATH
        is_on_the_way = letter.islower() and folder in self._path_folders and name in self._searched
        if is_on_the_way or (letter == events.LIST and path in self._path_folders):
            return ""
        if letter not in (events.WRITE, events.RENAMED, events.GLOB):
            (self.missed if letter.islower() else self.found).add(path)
        return letter, path

    def _add(self, process: Process, job: Job) -> None:
        inputs = self.inputs[process] = {CONTENT + self.canonical(process.program)}
        paths = self._paths(process, inputs)
        if process.name == "ccache":  # the rest is its own store; the compiler that it starts reads the sources
            named = set(self.named_by(process.start))
            paths = [(letter, path) for letter, path in paths if path in named or path.startswith(self._work[1])]
        read = [path for letter, path in paths if letter == events.READ]
        # CMake looks at each source, and as a rule wants to know only that it is there.
        by_existence = process.name == "cmake" and not self._any_script_has(_CMAKE_MEASURES, read)
        if process.name == "cmake" and not self._any_script_has(_CMAKE_ASKS_HARDWARE, read):
            inputs.discard(HARDWARE)  # it always reads /proc/cpuinfo
        listing = SOURCES if _finds_sources(process) else LISTING
        for letter, path in paths:
            if letter in (events.WRITE, events.RENAMED):
                job.outputs.add(path)
                if letter == events.RENAMED:
                    job.renamed.add(path)
            elif letter == events.READ or (letter == events.STAT and not by_existence):
                inputs.add(CONTENT + path)
            elif letter in (events.LIST, events.GLOB):
                inputs.add((listing if letter == events.LIST else GLOB) + path)
            else:
                inputs.add(EXISTENCE + path)
        inputs |= {VARIABLE + name for name in self._scripts.of(process, read) if variables.counts(name)}
        if process.name in _ASKS_HARDWARE or _NATIVE.search(" ".join(process.arguments)):
            inputs.add(HARDWARE)
        job.inputs |= inputs

    def _any_script_has(self, pattern: re.Pattern[str], paths: list[str]) -> bool:
        """Of the project's CMake scripts."""
        scripts = (
            path for path in paths if path.endswith(("CMakeLists.txt", ".cmake")) and not _CMAKES_OWN.search(path)
        )
        return any(pattern.search(self._scripts.text(path)) for path in scripts)

    def _add_tool(self, process: Process, job: Job) -> None:
        job.runs_a_tool = True
        inputs = self.inputs[process] = {CONTENT + self.canonical(process.program)}
        paths = self._paths(process, inputs)
        job.known |= {path for letter, path in paths if letter.upper() == events.STAT}
        if process.name in _NINJA:
            # Its own manifest is compared command by command. One that another job wrote is that job's output.
            nested = (
                path for letter, path in paths if letter == events.READ and path.endswith(".ninja") and job.parent
            )
            inputs |= {CONTENT + path for path in nested}
        else:
            inputs |= self._of_make(process, job, paths)
        job.inputs |= inputs

    def _of_make(self, process: Process, job: Job, paths: list[tuple[str, str]]) -> set[str]:
        made = {path for other in self.jobs.values() if other is not job for path in other.outputs}
        job.outputs = (job.outputs | {path for letter, path in paths if letter == events.WRITE}) - made
        opened = [path for letter, path in paths if letter.upper() == events.READ]
        makefiles = [path for path in opened if not self._only_lists_headers(path, made)]
        inputs = {CONTENT + path for path in makefiles}
        inputs |= {VARIABLE + name for name in self._scripts.of_make(process, makefiles) if variables.counts(name)}
        inputs |= {GLOB + path for letter, path in paths if letter == events.GLOB}
        inputs |= {EXISTENCE + path for letter, path in paths if letter.upper() == events.LINK and path not in made}
        # make lists a folder to look for sources by their endings. $(wildcard) shows as a glob, if it uses libc's.
        calls_glob, has_its_own = (_holds(process.program, name, 1 << 16) for name in (b"globfree", b"glob_pattern_p"))
        shows_globs = calls_glob and not has_its_own
        suffixes = " ".join(sorted({os.path.splitext(path)[1] for path in job.known} - {""} | _MAKES_OWN_SUFFIXES))
        for folder in (path for letter, path in paths if letter.upper() == events.LIST):
            inputs.add(f"{SUFFIXES}{folder}\0{suffixes}" if shows_globs else LISTING + folder)
        return inputs

    def _only_lists_headers(self, path: str, made: set[str]) -> bool:
        """Whether it is a compiler's list of what it read, of which we know more."""
        is_generated = path in made or path.endswith((".d", "depend.make"))
        return is_generated and not re.search(r"^\t|^[^#\n:]*:?=", self._scripts.text(path), re.M)

    def named_by(self, start: Start) -> Iterable[str]:
        """The files that a program's arguments name."""
        words = (part for word in start.arguments for part in (word, word.partition("=")[2], word[2:]) if part)
        return filter(os.path.isfile, (self.canonical(os.path.join(start.folder, word)) for word in words))
