"""What one doit command shares among its tasks: the settings, the lock, the console and the exit code."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import doit
from doit.task import Task

from .._build.plan import Plan
from .._core import children, console
from .._core.errors import UNHEALTHY, UNKNOWN, USAGE, Error, UsageError, explained
from .._core.locks import Lock
from .._project import settings
from .._project.benchmark import Benchmark
from .._project.project import Project
from .._project.recipe import Recipe
from .._run.suite import Suite

# Tells a doit that one of the project's own tasks starts not to wait for its parent.
_HOLDER = "_DOIT_CUDA_HOLDS"
_Declaration = TypeVar("_Declaration", bound=Recipe | Benchmark)


class Coded(Generic[_Declaration]):
    """What dodo.py declares. A program may run many commands, and declare a name anew between them."""

    def __init__(self) -> None:
        self._used: dict[str, _Declaration] = {}
        self.new: list[_Declaration] = []

    def all(self) -> list[_Declaration]:
        replaced = {each.name for each in self.new}
        return [*(each for each in self._used.values() if each.name not in replaced), *self.new]

    def mark_used(self) -> None:
        self._used |= {each.name: each for each in self.new}
        self.new = []


class Process:
    """What outlasts a command."""

    def __init__(self) -> None:
        self.recipes: Coded[Recipe] = Coded()
        self.benchmarks: Coded[Benchmark] = Coded()
        #: That of the command which is loading or running our tasks.
        self.session: Session | None = None


process = Process()


def current() -> Session:
    """Outside a command, a new session each time, as the folder and the environment may have changed."""
    return process.session or Session()


class Session:
    def __init__(self, is_theirs: Callable[[str], bool] = lambda name: False) -> None:
        """`is_theirs` tells whether a task of the user's asks for a name=value."""
        self._is_theirs = is_theirs
        #: Settings that came through doit's API rather than as name=value.
        self.given: Mapping[str, object] = {}
        #: What follows a task that takes files.
        self.arguments: list[str] = []
        #: doit's --always-execute and --single.
        self.always = self.single = False
        self.running = self.locked = False
        #: In doit's main process: the builds that are finished.
        self.built: set[str] = set()
        self.first_error: Error | None = None
        self.tasks: Mapping[str, Task] = {}
        self.console = console.Console.standard()
        self._lock: Lock | None = None
        self._outer_holder: str | None = None
        self._codes: set[int] = set()
        self._said: set[str] = set()
        self._working: set[object] = set()

    def _read_project(self, *, tentative: bool = False) -> Project:
        """`tentative` is for when the user's tasks are still loading, and may yet ask for a name=value."""
        values = dict(self.given)
        for name in settings.TABLE:
            if name in settings.YIELDING and self._is_theirs(name):
                continue
            value = _get_var(name)
            if value is not None and not (tentative and name in settings.YIELDING and not settings.fits(name, value)):
                values[name] = value
        return Project(Path.cwd(), values)

    @cached_property
    def project(self) -> Project:
        return self._read_project()

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.project, process.recipes.all())

    @cached_property
    def suite(self) -> Suite:
        return Suite(self.project, self.plan.recipes, process.benchmarks.all())

    def plan_so_far(self) -> Plan:
        """For dodo.py, where more recipes may still be added."""
        return self.plan if "plan" in vars(self) else Plan(self._read_project(tentative=True), process.recipes.all())

    def require_open(self, what: str) -> None:
        if "plan" in vars(self):
            raise UsageError(f"{what} was added too late.", "Add it at the top level of dodo.py.")

    def take_console(self, *, spare_stdout: bool = False) -> None:
        self.console = console.Console.standard(json=spare_stdout or self.project.settings.format != "text")

    def lock(self) -> None:
        """Wait for any other doit that writes in this project."""
        if self.locked:
            return
        holder, _, root = os.environ.get(_HOLDER, "").partition(":")
        if not (root == str(self.project.root) and os.path.exists(f"/proc/{holder}")):
            self._lock = Lock(self.project.work / ".lock", "another doit in this folder")
            self._outer_holder = os.environ.get(_HOLDER)
            os.environ[_HOLDER] = f"{os.getpid()}:{self.project.root}"
        self.locked = True
        self.plan.budget.open()

    @contextmanager
    def working(self) -> Iterator[None]:
        self._working.add(token := object())
        try:
            yield
        finally:
            self._working.discard(token)

    def wait_for_work(self) -> None:
        """After a signal, so that each thread can end its processes and record what they finished."""
        deadline = time.monotonic() + 10
        while self._working and time.monotonic() < deadline:
            time.sleep(0.01)

    def save_cache(self) -> None:
        if self.locked:
            with suppress(OSError):
                self.project.cache.save()

    def close(self) -> None:
        self.running = False
        process.recipes.mark_used()
        process.benchmarks.mark_used()
        if self.locked:
            self.plan.budget.close()
        if self._lock:
            children.watchdogs.dismiss()
            self._lock.release()
            del os.environ[_HOLDER]
            os.environ |= {_HOLDER: self._outer_holder} if self._outer_holder else {}

    def note(self, code: int) -> None:
        self._codes.add(code)

    @property
    def exit_code(self) -> int:
        return next((code for code in (UNHEALTHY, USAGE, UNKNOWN) if code in self._codes), 0)

    def tell(self, label: str, error: Error) -> None:
        """Recipes that build side by side often fail for one reason, which is said once."""
        if (text := f"{label}: {error}") not in self._said:
            self._said.add(text)
            self.console.errors.line(text)

    def complain(self, error: Error) -> None:
        self.note(error.code)
        self.first_error = self.first_error or error
        self.tell("error", error)

    def attempt(self, work: Callable[[], object]) -> None:
        """The boundary for what happens outside a task."""
        try:
            with console.using(self.console), explained():
                work()
        except Error as error:
            self.complain(error)

    def path(self, argument: str) -> str:
        """A file that the user named. doit has moved to dodo.py's folder since they typed it."""
        start = doit.get_initial_workdir()
        return argument if start in (None, os.getcwd()) else os.path.join(start, argument)


def _get_var(name: str) -> str | None:
    value: str | None = doit.get_var(OurName(name))
    return value


class OurName(str):
    """Tells our own calls of doit.get_var from those of the user's tasks."""
