"""Calls a project's build backend, and turns its errors into ours."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._core.errors import Error
from .._core.log import Log
from .._core.process import Result

#: Runs a command with some more variables.
Attempt = Callable[[Sequence[str], Mapping[str, str]], Result]


@contextmanager
def open_backend(python: str, folder: Path, subdir: str, attempt: Attempt, log: Log, problem: str) -> Iterator[Any]:
    """Yields a ProjectBuilder of the `build` package for the project in `folder`/`subdir`."""
    # These are slow to load, and every build loads every builder.
    from build import BuildBackendException, BuildException, ProjectBuilder
    from pyproject_hooks import BuildBackendWarning

    # The warning would repeat on our terminal whatever the project's setup.py and its imports warn of.
    warnings.simplefilter("ignore", BuildBackendWarning)

    def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        result = attempt(cmd, extra_environ or {})
        if result.code:
            raise log.make_error(cmd, result, problem)

    try:
        yield ProjectBuilder(folder / subdir, python, run)
    except BuildBackendException as error:
        if isinstance(error.exception, Error):
            raise error.exception from None
        raise Error(f"{problem}: {error}.", "List its backend in [build-system] requires.") from None
    except BuildException as error:
        raise Error(f"{problem}: {error}.".replace(str(folder / subdir), subdir)) from None
