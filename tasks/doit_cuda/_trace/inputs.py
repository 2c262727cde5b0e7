"""The inputs of a step, and the state that each of them has now."""

import glob
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._core import fs
from .._core.cache import FOLDER, MISSING
from .._core.process import capture
from .._project.project import Project
from .._store.keys import digest_of


class Kind(str, Enum):
    """What a step or a job depends on in a file, folder or variable."""

    #: A file's bytes, and who may read or execute it. Links are followed.
    CONTENT = "content"
    #: What is at the path itself: a file's bytes and mode, or where a link leads.
    VERSION = "version"
    #: The same, for a path that the step made itself. Listings leave such paths out.
    OUTPUT = "output"
    #: Whether a path is a folder, a program, another file or missing, and where it leads if it is a link.
    EXISTENCE = "existence"
    #: Only whether a path is there.
    PRESENCE = "presence"
    #: The path with all its links resolved.
    REAL_PATH = "real path"
    #: The names in a folder.
    LISTING = "listing"
    #: The names in a folder, without documents such as README.md.
    SOURCE_LISTING = "source listing"
    GLOB = "glob"
    #: Whether git tracks a file. The index itself would not do, as even `git status` rewrites it.
    TRACKING = "tracking"
    VARIABLE = "variable"
    #: The names of all variables.
    VARIABLE_NAMES = "variable names"
    #: The program to which PATH leads for a name, and the library to which LD_LIBRARY_PATH leads.
    PATH_SEARCH = "path search"
    LIBRARY_SEARCH = "library search"
    #: The models of the CPU and the GPUs.
    HARDWARE = "hardware"
    KERNEL = "kernel"
    #: Where the project is.
    PLACE = "place"
    #: Whether offline=true keeps the build from a host or an address.
    OFFLINE = "offline"


FILE_KINDS = (Kind.CONTENT, Kind.EXISTENCE)
LISTING_KINDS = (Kind.LISTING, Kind.SOURCE_LISTING)
PATH_KINDS = (*FILE_KINDS, *LISTING_KINDS, Kind.VERSION, Kind.OUTPUT, Kind.PRESENCE, Kind.REAL_PATH, Kind.GLOB)
ENVIRONMENT_KINDS = (Kind.VARIABLE, Kind.VARIABLE_NAMES, Kind.PATH_SEARCH, Kind.LIBRARY_SEARCH)
#: Besides FOLDER and MISSING, these are the states of EXISTENCE for a path that is no link.
FILE, PROGRAM = "file", "program"
#: These are the states of TRACKING.
TRACKED, UNTRACKED = "tracked", "untracked"
#: We set these ourselves, to say how many CPUs a command may use. They are no inputs, but for make's other options.
PARALLELISM = (
    *("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"),
    *("_DOIT_CUDA_JOBSERVER", "_DOIT_CUDA_LAUNCHER"),
)
# For the kinds that are about no file. Each is filled in with the input's name.
_CHANGES_IN_WORDS = {
    Kind.VARIABLE: "{} changed",
    Kind.VARIABLE_NAMES: "an environment variable was added or removed",
    Kind.PATH_SEARCH: "PATH leads to another {}",
    Kind.LIBRARY_SEARCH: "LD_LIBRARY_PATH leads to another {}",
    Kind.PLACE: "its code may hold the path of another project",
    Kind.OFFLINE: "it could not reach {} last time",
    Kind.KERNEL: "it was built under another Linux kernel",
    Kind.HARDWARE: "it was built for another CPU or GPU",
}


class Input(NamedTuple):
    kind: Kind
    #: For a variable or a search, this is the name.
    path: str = ""


#: The state that each input had, such as a file's digest.
States = dict[Input, str]

# Editors, Python, Ninja, version control and doit leave such names in a folder.
_LITTER = re.compile(
    r"\..*\.sw[a-p]x?|.*~|\.#.*|#.*#|4913|\.DS_Store|\.nfs\w+|__pycache__|\.git|\.doit\.db.*|\.ninja_(log|deps)"
)
# Of these options in MAKEFLAGS, all that counts is whether make runs in parallel.
_NUMBER_OF_JOBS = re.compile(r"(?<!\S)(-j(?!1\b)|--jobserver)\S*")
# In a git hook, such variables lead to another repository or index.
_GIT_OPTION = re.compile(r"GIT_(?!CONFIG)")
_DOCUMENT = re.compile(r"(README|LICEN[CS]E|COPYING|CHANGELOG|NOTICE)(\.txt)?|.*\.(md|rst)|\.git\w+", re.I)


def is_litter(path: str) -> bool:
    return bool(_LITTER.fullmatch(os.path.basename(path)))


def is_document(name: str) -> bool:
    return bool(_DOCUMENT.fullmatch(name))


def paths_of(inputs: Iterable[Input], kind: Kind) -> set[str]:
    return {each.path for each in inputs if each.kind is kind}


def states_of(project: Project, kind: Kind, paths: Iterable[str | Path]) -> States:
    return Snapshot(project).states(Input(kind, str(path)) for path in paths)


def with_all_variables(inputs: set[Input], env: Iterable[str]) -> set[Input]:
    """Where all variables count, each becomes an input of its own, so that the one that changes can be named."""
    if Input(Kind.VARIABLE_NAMES) not in inputs:
        return inputs
    names = [name for name in env if name not in PARALLELISM]
    return inputs | {Input(Kind.VARIABLE, name) for name in (*names, "MAKEFLAGS")}


def to_rows(items: Iterable[tuple[Input, str]]) -> list[list[str]]:
    """Returns inputs with their states in a form that JSON can hold."""
    return [[*each, state] for each, state in items]


def from_rows(rows: Iterable[list[str]]) -> list[tuple[Input, str]]:
    kinds = {kind.value: kind for kind in Kind}
    return [(Input(kinds[kind], path), state) for kind, path, state in rows]


class Snapshot:
    """The files and variables at one moment. The state of each input is looked up only once."""

    def __init__(
        self,
        project: Project,
        get_env: Callable[[], Mapping[str, str]] = dict,
        outputs: Iterable[str] = (),
        relocate: Callable[[str], str] = str,
    ) -> None:
        """`get_env` gives the build tools' environment. `relocate` rewrites the paths within a state."""
        self.project, self._get_env, self._relocate = project, get_env, relocate
        self._unlisted = {*outputs, *map(str, project.own_folders)}
        self._states: States = {}
        self._real_paths: dict[str, str] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        self._tracked_names: dict[Path, set[str]] = {}

    @cached_property
    def path_folders(self) -> list[str]:
        return self._env.get("PATH", "").split(":")

    @cached_property
    def _env(self) -> Mapping[str, str]:
        return self._get_env()

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                self._statuses[path] = os.stat(path)
            except (OSError, ValueError):
                self._statuses[path] = None
        return self._statuses[path]

    def state(self, each: Input) -> str:
        if each not in self._states:
            self._states[each] = self._look_up(each)
        return self._states[each]

    def states(self, inputs: Iterable[Input]) -> States:
        return {each: self.state(each) for each in inputs}

    def changed(self, before: States) -> Iterator[Input]:
        return (each for each, state in before.items() if self.state(each) != state)

    def describe_change(self, each: Input, old_state: str) -> str:
        if each.kind in _CHANGES_IN_WORDS:
            return _CHANGES_IN_WORDS[each.kind].format(each.path)
        path = self.project.shown(each.path)
        if each.kind is Kind.TRACKING:
            return f"{path} is now {self.state(each)} in git"
        if self.state(each) == MISSING:
            return f"{path} is missing"
        if old_state == MISSING:
            return f"{path} is new"
        if each.kind is Kind.GLOB:
            return f"the files that match {path} changed"
        return f"the list of files in {path} changed" if each.kind in LISTING_KINDS else f"{path} changed"

    def _look_up(self, each: Input) -> str:
        path = each.path
        match each.kind:
            case Kind.CONTENT:
                return self._content(path)
            case Kind.VERSION | Kind.OUTPUT:
                return self._version(path)
            case Kind.EXISTENCE:
                return self._existence(path)
            case Kind.PRESENCE:
                return "present" if os.path.lexists(path) else MISSING
            case Kind.LISTING | Kind.SOURCE_LISTING:
                return self._listing(each)
            case Kind.GLOB:
                return digest_of(sorted(self._relocate(match) for match in glob.glob(path) if self._is_listed(match)))
            case Kind.TRACKING:
                return TRACKED if self._is_tracked(path) else UNTRACKED
            case Kind.VARIABLE if path == "MAKEFLAGS":
                return digest_of(self._relocate(_NUMBER_OF_JOBS.sub(r"\1", self._env.get(path, ""))))
            case Kind.VARIABLE:  # Only a digest is kept, as the value may be a password.
                return digest_of(self._relocate(self._env[path])) if path in self._env else MISSING
            case Kind.PATH_SEARCH:
                candidates = (os.path.join(folder, path) for folder in self.path_folders)
                programs = (candidate for candidate in candidates if self._existence(candidate).startswith(PROGRAM))
                return self._relocate(next(programs, MISSING)) + self._list_relative_folders("PATH")
            case Kind.LIBRARY_SEARCH:
                folders = filter(None, self._env.get("LD_LIBRARY_PATH", "").split(":"))
                libraries = filter(self.status, (os.path.join(folder, path) for folder in folders))
                return self._relocate(next(libraries, MISSING)) + self._list_relative_folders("LD_LIBRARY_PATH")
            case Kind.VARIABLE_NAMES:
                return digest_of(sorted(self._env.keys() - set(PARALLELISM)))
            case Kind.REAL_PATH:
                return self._relocate(self._resolve(path))
            case Kind.PLACE:
                return digest_of(str(self.project.root))
            case Kind.OFFLINE:
                return str(self.project.settings.offline)
            case Kind.KERNEL:
                return os.uname().release
            case Kind.HARDWARE:
                return _hardware()

    def _is_tracked(self, path: str) -> bool:
        """git is asked once for each repository."""
        file = Path(self._resolve(os.path.dirname(path)), os.path.basename(path))
        top = next((folder for folder in file.parents if self.status(f"{folder}/.git")), None)
        if not top:
            return False
        if top not in self._tracked_names:
            env = {name: value for name, value in os.environ.items() if not _GIT_OPTION.match(name)}
            listing = capture(["git", "ls-files", "-z"], cwd=top, env=env).stdout if shutil.which("git") else b""
            self._tracked_names[top] = set(os.fsdecode(listing).split("\0"))
        return str(file.relative_to(top)) in self._tracked_names[top]

    def _list_relative_folders(self, variable: str) -> str:
        """These start from the folder of whoever searches, so we cannot search them."""
        folders = self._env.get(variable, "").split(":")
        return "".join(f":{folder}" for folder in folders if folder and not folder.startswith("/"))

    def _resolve(self, path: str) -> str:
        """As os.path.realpath, but each folder on the way is looked at only once."""
        if path not in self._real_paths:
            folder, _, name = path.rpartition("/")
            is_plain = folder and name.strip(".") and not os.path.islink(path)
            self._real_paths[path] = (
                f"{self._resolve(folder).rstrip('/')}/{name}" if is_plain else os.path.realpath(path)
            )
        return self._real_paths[path]

    def _content(self, path: str) -> str:
        status = self.status(path)
        if not status:
            return MISSING
        digest = self.project.cache.digest(path, status)
        return f"{digest} {status.st_mode & 0o555:o}" if stat.S_ISREG(status.st_mode) else digest

    @staticmethod
    def version_of(content: str, mode: int) -> str:
        """`content` is a file's digest, or where a link leads."""
        return content if content in (MISSING, FOLDER) and not stat.S_ISLNK(mode) else f"{content} {mode:o}"

    def _version(self, path: str) -> str:
        try:
            status = os.lstat(path)
            is_link = stat.S_ISLNK(status.st_mode)
            content = os.readlink(path) if is_link else self.project.cache.digest(path, status)
        except (OSError, ValueError):
            return MISSING
        return self.version_of(content, status.st_mode)

    def _existence(self, path: str) -> str:
        status = self.status(path)
        state = MISSING
        if status and stat.S_ISDIR(status.st_mode):
            state = FOLDER
        elif status:
            state = PROGRAM if status.st_mode & 0o111 else FILE
        with suppress(OSError, ValueError):
            state += f" at {self._relocate(os.readlink(path))}"
        return state

    def _is_listed(self, path: str) -> bool:
        return path not in self._unlisted and not is_litter(path)

    def _listing(self, listing: Input) -> str:
        folder = listing.path
        try:
            entries = {entry.name: entry for entry in os.scandir(folder) if self._is_listed(entry.path)}
        except OSError:  # a folder that the job makes itself starts out empty
            return digest_of([]) if folder in self._unlisted else MISSING
        names = list(entries)
        if folder.endswith("-packages"):  # a build must not depend on what `doit develop` installed for it
            installs = fs.load(self.project.developed) or {}
            installed = {path for install in installs.values() for path in install["files"]}
            names = [name for name in names if f"{folder}/{name}" not in installed]
        if listing.kind is Kind.SOURCE_LISTING:
            names = [name for name in names if not is_document(name)]
        # find takes the type of each entry from the listing, and looks no closer.
        return digest_of(
            [(name, entries[name].is_symlink(), entries[name].is_dir(follow_symlinks=False)) for name in sorted(names)]
        )


def _hardware() -> str:
    fields = ("model name", "flags", "Features", "CPU part", "Model:")
    lines = set()
    for path in ("/proc/cpuinfo", *glob.glob("/proc/driver/nvidia/gpus/*/information")):
        with suppress(OSError), open(path, errors="replace") as file:
            lines |= {line for line in file if line.startswith(fields)}
    return digest_of(sorted(lines))
