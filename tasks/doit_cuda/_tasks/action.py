"""The action of each of our tasks: the boundary at which errors and verdicts become doit's failures."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from doit.action import BaseAction
from doit.exceptions import BaseFail, TaskError, TaskFailed

from .._core import console
from .._core.console import Console, Stream
from .._core.errors import UNHEALTHY, Error, explained
from .session import Session

#: The value that doit's result_dep compares.
RESULT = "result"
#: Returns an exit code, or values for doit to keep.
Work = Callable[[], int | dict[str, Any] | None]


class Failure(TaskError):  # type: ignore[misc]
    """Our reporter prints it, once, in doit's main process."""

    def __init__(self, error: Error) -> None:
        super().__init__(console.redact(str(error)), report=False)
        self.error = error


class Verdict(TaskFailed):  # type: ignore[misc]
    """The work was done, and has shown its result."""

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

    def line(self, text: str) -> None:
        super().line(text)
        if self._shown:
            self._shown.line(text)


class Action(BaseAction):  # type: ignore[misc]
    """Unlike doit's own Python action, it leaves sys.stdout alone, which other threads share."""

    def __init__(self, session: Session, work: Work) -> None:
        self._session, self._work = session, work
        self.out = self.err = self.result = self.task = None
        self.values: dict[str, Any] = {}

    def execute(self, out: object = None, err: object = None) -> BaseFail | None:
        """`out` and `err` are None where doit's verbosity hides a stream. Records are never hidden."""
        if not self._session.running:
            return Failure(
                Error("doit-cuda's tasks run only under one of doit's commands.", "Use doit.run or DoitMain.")
            )
        shared = self._session.console
        text, errors = _Tee(shared.text if out else None), _Tee(shared.errors if err else None)
        own = Console(text, errors, shared.records, shared.progress if err else Stream(None))
        try:
            with self._session.working(), console.using(own), explained():
                result = self._work()
        except Error as error:
            return Failure(error)
        finally:
            self.out, self.err = text.kept.getvalue(), errors.kept.getvalue()  # type: ignore[assignment]
        if isinstance(result, dict):
            self.values, self.result = result, result.get(RESULT)
            return None
        return Verdict(result) if result else None

    def __str__(self) -> str:
        return "doit-cuda"
