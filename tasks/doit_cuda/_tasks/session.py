"""What one doit command shares among its tasks: the settings, the lock, the console and the exit code."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TypeVar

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
from .variables import Variables

# This variable holds PID:FOLDER. It tells a doit that one of the project's own tasks starts not to wait for its parent.
_LOCK_HOLDER = "_DOIT_CUDA_HOLDS"
_SECONDS_FOR_ACTIONS_TO_END = 10
_EXIT_CODES_BY_IMPORTANCE = (0, UNKNOWN, USAGE, UNHEALTHY)
_Declared = TypeVar("_Declared", bound=Recipe | Benchmark)


class ProcessState:
    """What outlasts a command in a program that runs several."""

    def __init__(self) -> None:
        #: What code has declared since the last command. A name may be here twice, so that the project can refuse it.
        self.declared: list[Recipe | Benchmark] = []
        self._declared_earlier: list[Recipe | Benchmark] = []
        #: The session of the command that is loading or running our tasks.
        self.session: Session | None = None

    def list_declared(self, kind: type[_Declared]) -> list[_Declared]:
        """Returns the recipes or the benchmarks. Those of earlier commands count, unless they were declared anew."""
        new = [each for each in self.declared if isinstance(each, kind)]
        earlier = {each.name: each for each in self._declared_earlier if isinstance(each, kind)}
        for each in new:
            earlier.pop(each.name, None)
        return [*earlier.values(), *new]

    def end_command(self) -> None:
        self._declared_earlier += self.declared
        self.declared = []


process = ProcessState()


def current() -> "Session":
    """Returns the running command's session, or else a new one, as the folder and the environment may have changed."""
    if process.session:
        return process.session
    typed = {name: doit.get_var(name) for name in settings.TABLE}
    return Session(Variables({name: value for name, value in typed.items() if value is not None}))


class Session:
    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        #: The settings that came through doit's API rather than as name=value.
        self.api_settings: Mapping[str, object] = {}
        #: Whether the command line names ctest, whose tests have other names than nvbandwidth's.
        self.names_ctest = False
        #: The words that follow a task that takes files.
        self.arguments: list[str] = []
        #: These are doit's options --always-execute, --single and --verbosity 2.
        self.always_execute = self.single = self.is_verbose = False
        self.tasks: Mapping[str, Task] = {}
        self.console = console.open_console()
        self.running = False
        self.locked = False
        #: Only doit's main process knows these, and not the workers of `doit -P process`.
        self.finished_builds: set[str] = set()
        self.first_error: Error | None = None
        self.exit_code = 0
        self.running_actions: set[object] = set()
        self._shown_messages: set[str] = set()
        self._on_close = ExitStack()

    @cached_property
    def project(self) -> Project:
        return self._read_project(still_loading=False)

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.project, process.list_declared(Recipe))

    @cached_property
    def suite(self) -> Suite:
        return Suite(self.project, self.plan.recipes, process.list_declared(Benchmark))

    @property
    def _is_planned(self) -> bool:
        return "plan" in vars(self)  # where cached_property keeps its value

    def plan_so_far(self) -> Plan:
        """Returns a plan that dodo.py can use while it may still add recipes."""
        if self._is_planned:
            return self.plan
        return Plan(self._read_project(still_loading=True), process.list_declared(Recipe))

    def declare(self, noun: str, declared: Recipe | Benchmark) -> None:
        if self._is_planned:
            raise UsageError(f"{noun} {declared.name} was added too late.", "Add it at the top level of dodo.py.")
        process.declared.append(declared)

    def _read_project(self, *, still_loading: bool) -> Project:
        typed = {name: self.variables[name] for name in settings.TABLE if name in self.variables}
        for name in settings.YIELDING.intersection(typed):
            # While the user's tasks are still loading, one of them may yet ask for a value that we cannot read.
            if self.variables.belongs_to_user(name) or (still_loading and not settings.fits(name, typed[name])):
                del typed[name]
        arguments = {**self.api_settings, **typed}
        if self.names_ctest and not settings.fits("tests", arguments.get("tests")):
            arguments.pop("tests", None)
        return Project(Path.cwd(), arguments)

    def get_typed(self, name: str) -> object:
        """Returns a setting as the command line or doit's API gave it, or None."""
        return self.variables[name] if name in self.variables else self.api_settings.get(name)

    def path(self, argument: str) -> str:
        """Returns the path of a file that the user named. doit has moved to dodo.py's folder since they typed it."""
        start = doit.get_initial_workdir()
        return argument if start in (None, os.getcwd()) else os.path.join(start, argument)

    def reopen_console(self, *, reserve_stdout: bool = False) -> None:
        self.console = console.open_console(text_to_stderr=reserve_stdout or self.project.settings.format != "text")

    def lock(self) -> None:
        """Waits for any other doit that writes in this project, and keeps the others out until `close`."""
        if self.locked:
            return
        if not _parent_holds_lock(self.project):
            self._on_close.enter_context(Lock(self.project.work / ".lock", "another doit in this folder"))
            self._on_close.callback(children.watchdogs.dismiss)
            self._on_close.callback(_set_lock_holder, os.environ.get(_LOCK_HOLDER))
            _set_lock_holder(f"{os.getpid()}:{self.project.root}")
        self.locked = True
        self._on_close.callback(self.plan.budget.close)
        self.plan.budget.open()

    def close(self) -> None:
        # After a signal, each thread needs time to end its processes and to record what those finished.
        deadline = time.monotonic() + _SECONDS_FOR_ACTIONS_TO_END
        while self.running_actions and time.monotonic() < deadline:
            time.sleep(0.01)
        self.running = False
        process.end_command()
        self._on_close.close()

    def note_exit_code(self, code: int) -> None:
        self.exit_code = max(self.exit_code, code, key=_EXIT_CODES_BY_IMPORTANCE.index)

    def show_once(self, message: str) -> None:
        """Shows a message unless it was shown before. Recipes that build side by side often fail for one reason."""
        if message not in self._shown_messages:
            self._shown_messages.add(message)
            self.console.errors.write_line(message)

    def report_error(self, error: Error) -> None:
        self.note_exit_code(error.code)
        self.first_error = self.first_error or error
        self.show_once(f"error: {error}")

    def attempt(self, work: Callable[[], object]) -> None:
        """Does work outside any task, and reports whatever goes wrong in it."""
        try:
            with console.using(self.console), explained():
                work()
        except Error as error:
            self.report_error(error)


def _parent_holds_lock(project: Project) -> bool:
    pid, _, root = os.environ.get(_LOCK_HOLDER, "").partition(":")
    return root == str(project.root) and os.path.exists(f"/proc/{pid}")


def _set_lock_holder(holder: str | None) -> None:
    if holder:
        os.environ[_LOCK_HOLDER] = holder
    else:
        del os.environ[_LOCK_HOLDER]
