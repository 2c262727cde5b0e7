"""Groups a build's processes into jobs: one for each command that we, make or Ninja started."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from .._store.keys import digest_of
from .event_filter import EventFilter
from .events import Action, Event, Process, Start
from .inputs import Input, Kind
from .script_variables import Scripts

#: The ids of the job of a Python backend, and of the job in which that backend has CMake configure.
BACKEND, BACKENDS_CMAKE = "backend", "backend's cmake"
MAKE, NINJA = ("make", "gmake"), ("ninja", "ninja-build")
# These programs have a server do their work, which we do not see.
_CLIENTS = ("sccache", "docker", "podman", "bazel", "ssh", "icecc")
# These programs are static, but only report on the system's libraries.
_HARMLESS = ("ldconfig", "ldconfig.real")
_ASKS_HARDWARE = ("nvidia-smi", "__nvcc_device_query")
_NATIVE_OPTION = re.compile(r"-(march|mtune|mcpu|arch|-gpu-architecture)[= ]native")
_CMAKE_MEASURES_FILES = re.compile(r"file\s*\(\s*(SIZE|TIMESTAMP)|IS_NEWER_THAN", re.I)
_CMAKE_ASKS_HARDWARE = re.compile(r"cmake_host_system_information|ARCHITECTURES_NATIVE|/proc/", re.I)
_CMAKES_OWN_MODULE = re.compile(r"/cmake-[\d.]+/Modules/")
_CMAKE_OTHER_MODES = frozenset(("--build", "--install", "--version", "-E", "-P"))
# The arguments of a command such as `find src -name '*.cu'`, whose result no document can change.
_FINDS_SOURCES = re.compile(r"([^-!]\S* )*(-type f )?(-name \*\.(c|cc|cpp|cxx|cu|cuh|h|hpp)( -o | \)| -type f)*)+")
_MAKES_OWN_SUFFIXES = {".c", ".cc", ".cpp", ".C", ".s", ".S", ".y", ".l", ".mk"}


@dataclass(eq=False)
class Job:
    """One command with all its processes, except those that a make or Ninja among them starts."""

    id: str
    #: The id of the job whose make or Ninja started this job.
    parent: str = ""
    #: For Ninja's jobs and a backend's CMake, a digest of the command.
    command: str = ""
    finished: bool = False
    #: The job's outputs cannot be trusted, so it has to run again.
    dirty: bool = False
    inputs: set[Input] = field(default_factory=set)
    #: The paths that it wrote, made or removed.
    outputs: set[str] = field(default_factory=set)
    # The fields below matter only in the run that was just traced, and are not saved.
    runs_build_tool: bool = False
    renamed_paths: set[str] = field(default_factory=set)
    #: The files whose times its make or Ninja compared. That tool knows what to do when they change.
    prerequisites: set[str] = field(default_factory=set)


@cache
def _head_contains(program: str, text: bytes, within: int) -> bool:
    try:
        with open(program, "rb") as file:
            return text in file.read(within)
    except OSError:
        return False


def _paths(events: Iterable[Event], *actions: Action) -> set[str]:
    return {event.path for event in events if event.action in actions}


class Trace:
    """The jobs of one observed run."""

    def __init__(self, processes: list[Process], unobserved: list[Start], events: EventFilter) -> None:
        self.processes, self.events = processes, events
        self.unobserved = [start for start in unobserved if os.path.basename(start.path) not in _HARMLESS]
        self.jobs: dict[str, Job] = {}
        #: The inputs of each process other than make and Ninja.
        self.inputs_of: dict[Process, set[Input]] = {}
        self._scripts = Scripts()
        self._job_of: dict[Process, Job] = {}
        for process in processes:
            job = self._job_of[process] = self._find_job(process)
            is_go = _head_contains(process.program, b"Go\0\0", 4096)  # Go makes its own system calls
            if is_go or process.name in _CLIENTS:
                self.unobserved.append(process.start._replace(path=process.program))
            if process.name not in MAKE + NINJA:
                self._add_program(process, job)
        for process in processes:  # these come last, as they need to know what the other jobs made
            if process.name in MAKE + NINJA:
                self._add_build_tool(process, self._job_of[process])

    @property
    def inputs(self) -> set[Input]:
        return set().union(*(job.inputs for job in self.jobs.values()))

    @property
    def outputs(self) -> set[str]:
        return set().union(*(job.outputs for job in self.jobs.values()))

    @property
    def prerequisites(self) -> set[str]:
        return set().union(*(job.prerequisites for job in self.jobs.values()))

    @property
    def is_blind(self) -> bool:
        """Whether the build tool itself went unobserved, so that nothing is known about the build."""
        tools = ("cmake", *MAKE, "ninja")
        return any(not start.parent or os.path.basename(start.path) in tools for start in self.unobserved)

    def _add_job(self, job: Job) -> Job:
        return self.jobs.setdefault(job.id, job)

    def _find_job(self, process: Process) -> Job:
        parent = process.start.parent
        if not parent:
            return self._add_job(Job(id=process.start.arguments[0]))
        outer = self._job_of[parent]
        if outer.id == BACKEND:
            return self._find_job_below_backend(process, outer)
        # What make captures, as in $(shell), becomes part of the Makefile.
        is_captured = parent.name in MAKE and process.stdout != parent.stdout
        if parent.name not in MAKE + NINJA or is_captured or process.pid == parent.pid:
            return outer
        command = digest_of(process.arguments[-1]) if parent.name in NINJA else ""
        job = self._add_job(Job(digest_of([outer.id, process.folder, process.arguments]), outer.id, command))
        job.finished = process.pid in parent.successful_children
        return job

    def _find_job_below_backend(self, process: Process, backend: Job) -> Job:
        """A backend's job always runs again, so the build tools that it starts get jobs of their own."""
        if process.name in MAKE + NINJA:
            return self._add_job(Job(digest_of([process.name, process.folder])))
        if process.name != "cmake" or _CMAKE_OTHER_MODES.intersection(process.arguments):
            return backend
        job = self._add_job(Job(BACKENDS_CMAKE, runs_build_tool=True))
        temporary = rf"({'|'.join(map(re.escape, self.events.temporary))})/tmp\w{{8}}"  # as Python's tempfile names it
        job.command = digest_of([job.command, [re.sub(temporary, "", word) for word in process.arguments[1:]]])
        return job

    def _add_program(self, process: Process, job: Job) -> None:
        if process.name.startswith("CMakeDetermineCompilerABI"):  # it lists the GPUs, which few projects use
            return
        if process.arguments[1:3] == ["-E", "cmake_depends"]:  # it keeps make's lists of headers, as Ninja its own
            return
        events, inputs = self.events.split(process)
        if process.name == "ccache":  # its other files are its own store; the compiler that it starts reads the sources
            named = self.events.files_in_arguments(process.start)
            events = [event for event in events if event.path in named or event.path.startswith(self.events.work)]
        files_read = [event.path for event in events if event.action is Action.READ and event.was_found]
        kinds = {
            Action.READ: Kind.CONTENT,
            Action.STAT: Kind.CONTENT,
            Action.LIST: Kind.LISTING,
            Action.GLOB: Kind.GLOB,
        }
        if process.name == "find" and _FINDS_SOURCES.fullmatch(" ".join(process.arguments[1:])):
            kinds[Action.LIST] = Kind.SOURCE_LISTING
        if process.name == "cmake" and not self._any_cmake_script_has(_CMAKE_MEASURES_FILES, files_read):
            kinds[Action.STAT] = Kind.EXISTENCE  # it looks at each source, and wants to know only that it is there
        if process.name == "cmake" and not self._any_cmake_script_has(_CMAKE_ASKS_HARDWARE, files_read):
            inputs.discard(Input(Kind.HARDWARE))  # it always reads /proc/cpuinfo
        if process.name in _ASKS_HARDWARE or _NATIVE_OPTION.search(" ".join(process.arguments)):
            inputs.add(Input(Kind.HARDWARE))
        writing, existence = (Action.WRITE, Action.RENAME_TO), Kind.EXISTENCE
        for event in events:
            if event.action in writing:
                job.outputs.add(event.path)
            else:
                inputs.add(Input(kinds.get(event.action, existence) if event.was_found else existence, event.path))
        job.renamed_paths |= _paths(events, Action.RENAME_TO)
        self.inputs_of[process] = inputs | self._scripts.variables_of(process, files_read)
        job.inputs |= self.inputs_of[process]

    def _any_cmake_script_has(self, pattern: re.Pattern[str], files: list[str]) -> bool:
        scripts = [path for path in files if path.endswith(("CMakeLists.txt", ".cmake"))]
        return any(pattern.search(self._scripts.text(path)) for path in scripts if not _CMAKES_OWN_MODULE.search(path))

    def _add_build_tool(self, process: Process, job: Job) -> None:
        events, inputs = self.events.split(process)
        job.runs_build_tool = True
        job.inputs |= inputs
        job.prerequisites |= _paths(events, Action.STAT)
        if process.name in MAKE:
            self._add_make(process, job, events)
        elif job.parent:
            # The top Ninja's manifest is compared command by command. A nested Ninja's is another job's output.
            files_read = _paths((event for event in events if event.was_found), Action.READ)
            job.inputs |= {Input(Kind.CONTENT, path) for path in files_read if path.endswith(".ninja")}

    def _add_make(self, process: Process, job: Job, events: list[Event]) -> None:
        made_by_others = set().union(*(other.outputs for other in self.jobs.values() if other is not job))
        job.outputs = (job.outputs | _paths(events, Action.WRITE)) - made_by_others
        makefiles = [path for path in _paths(events, Action.READ) if not self._is_depfile(path, made_by_others)]
        job.inputs |= {Input(Kind.CONTENT, path) for path in makefiles}
        job.inputs |= self._scripts.variables_of_make(process, makefiles)
        job.inputs |= {Input(Kind.GLOB, path) for path in _paths(events, Action.GLOB)}
        job.inputs |= {Input(Kind.EXISTENCE, path) for path in _paths(events, Action.READ_LINK) - made_by_others}
        # make lists a folder to look for sources by their endings. $(wildcard) lists it too, but shows as a glob
        # unless this make has a glob function of its own.
        calls_glob = _head_contains(process.program, b"globfree", 1 << 16)
        has_own_glob = _head_contains(process.program, b"glob_pattern_p", 1 << 16)
        suffixes = {os.path.splitext(path)[1] for path in job.prerequisites} | _MAKES_OWN_SUFFIXES
        for folder in _paths(events, Action.LIST):
            if calls_glob and not has_own_glob:
                job.inputs.add(Input(Kind.SOURCE_LISTING, folder, " ".join(sorted(suffixes - {""}))))
            else:
                job.inputs.add(Input(Kind.LISTING, folder))

    def _is_depfile(self, path: str, made: set[str]) -> bool:
        """Whether a makefile only lists the headers that a compiler read, which we know better ourselves."""
        is_generated = path in made or path.endswith((".d", "depend.make"))
        return is_generated and not re.search(r"^\t|^[^#\n:]*:?=", self._scripts.text(path), re.M)
