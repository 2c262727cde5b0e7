"""The action of each of our tasks: the boundary at which errors and verdicts become doit's failures."""

import io
from collections.abc import Callable
from typing import Any

from doit.action import BaseAction
from doit.exceptions import BaseFail, TaskError, TaskFailed

from .._core import console
from .._core.console import Console, Stream
from .._core.credentials import redact
from .._core.errors import UNHEALTHY, Error, explained
from .session import Session

#: doit's result_dep compares the value under this key.
RESULT = "result"
#: A task's work returns an exit code, or values for doit to keep.
Work = Callable[[], int | dict[str, Any] | None]


class Failure(TaskError):  # type: ignore[misc]
    """The work raised an error, which the supervisor prints in doit's main process."""

    def __init__(self, error: Error) -> None:
        super().__init__(redact(str(error)), report=False)
        self.error = error


class BadVerdict(TaskFailed):  # type: ignore[misc]
    """The work was done, and has shown its verdict of `fail` or `unknown`."""

    def __init__(self, code: int) -> None:
        super().__init__("the verdict is fail" if code == UNHEALTHY else "the verdict is unknown", report=False)
        self.code = code


class _Tee(Stream):
    """Keeps the text for doit's reporters, and shows it if the verbosity allows."""

    def __init__(self, shown: Stream | None) -> None:
        super().__init__(None)
        self._shown = shown
        self.kept = io.StringIO()

    def write(self, text: str) -> None:
        self.kept.write(text)

    def write_line(self, text: str) -> None:
        super().write_line(text)
        if self._shown:
            self._shown.write_line(text)


class Action(BaseAction):  # type: ignore[misc]
    """Runs a task's work. Unlike doit's own Python action, this one leaves alone sys.stdout, which threads share."""

    def __init__(self, session: Session, work: Work) -> None:
        self._session, self._work = session, work
        self.out = self.err = self.result = self.task = None
        self.values: dict[str, Any] = {}

    def execute(self, out: object = None, err: object = None) -> BaseFail | None:
        """Does the work. `out` and `err` are None where doit's verbosity hides a stream. Records are never hidden."""
        if not self._session.running:
            return Failure(
                Error("doit-cuda's tasks run only under one of doit's commands.", "Use doit.run or DoitMain.")
            )
        shared = self._session.console
        text = _Tee(shared.text if out else None)
        errors = _Tee(shared.errors if err else None)
        own = Console(text, errors, shared.records, shared.progress if err else Stream(None), self._session.is_verbose)
        self._session.running_actions.add(self)
        try:
            with console.using(own), explained():
                result = self._work()
        except Error as error:
            return Failure(error)
        finally:
            self._session.running_actions.discard(self)
            self.out, self.err = text.kept.getvalue(), errors.kept.getvalue()  # type: ignore[assignment]
        if isinstance(result, dict):
            self.values, self.result = result, result.get(RESULT)
            return None
        return BadVerdict(result) if result else None

    def __str__(self) -> str:
        return "doit-cuda"
