"""What one doit invocation shares: its settings, recipes, arguments and exit code."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from .. import _console
from .._build.plan import Plan
from .._build.recipe import Recipe
from .._errors import UNHEALTHY, UNKNOWN, USAGE, Error, from_os_error
from .._project import Project
from .._settings import TABLE


class Session:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self.recipes: list[Recipe] = []
        #: What follows a task that takes files.
        self.arguments: list[str] = []
        #: `doit --always-execute`
        self.force = False
        #: Set while doit is loading dodo.py, where an exception would be shown as a traceback.
        self.exit_on_error = False
        self._said: set[str] = set()
        # Shared memory, as `doit -P process` runs actions in forked children.
        self._codes = mmap.mmap(-1, 4)
        self._measuring = mmap.mmap(-1, 1)

    @cached_property
    def project(self) -> Project:
        try:
            project = Project(Path.cwd(), {name: value for name, value in self.variables.items() if name in TABLE})
        except Error as error:
            if not self.exit_on_error:
                raise
            self.complain(error)
            raise SystemExit(error.code) from None
        return project

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.project, self.recipes)

    @cached_property
    def console(self) -> _console.Console:
        return _console.Console.standard(json=self.project.settings.format == "json")

    def start_measuring(self) -> None:
        self._measuring[0] = 1

    @property
    def measured(self) -> bool:
        return bool(self._measuring[0])

    def note(self, code: int) -> None:
        self._codes[code] = 1

    def exit_code(self, otherwise: int) -> int:
        return next((code for code in (UNHEALTHY, USAGE, UNKNOWN) if self._codes[code]), otherwise)

    def complain(self, error: Error) -> None:
        """Recipes that build side by side often fail for one reason, which is said once."""
        self.note(error.code)
        if (text := str(error)) not in self._said:
            self._said.add(text)
            _console.warn(f"error: {text}")

    def attempt(self, work: Callable[[], int | None]) -> int:
        """The boundary: every error of ours is printed here. Returns the exit code."""
        try:
            with _console.using(self.console):
                code = work() or 0
        except Error as error:
            self.complain(error)
            return error.code
        except OSError as error:
            self.complain(from_os_error(error))
            return UNKNOWN
        except Exception as error:
            # doit's own errors pass through our wrapper of its command, and doit reports them.
            if sys.flags.dev_mode or type(error).__module__.startswith("doit."):
                raise
            self.complain(Error(f"internal error: {error!r}.", "PYTHONDEVMODE=1 shows where; please report it."))
            return UNKNOWN
        self.note(code)
        return code

    def path(self, argument: str) -> str:
        """A file that the user named. doit has moved to dodo.py's folder since they typed it."""
        from doit.loader import initial_workdir

        return argument if initial_workdir in (None, os.getcwd()) else os.path.join(initial_workdir, argument)


current = Session()
