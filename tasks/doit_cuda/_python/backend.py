"""Calls a project's build backend, and words its errors as ours."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from .._build.environment import python_tools
from .._build.plan import Build
from .._errors import Error
from .._log import Log
from .._process import Command, Result

# It repeats on our terminal whatever the project's setup.py and its imports warn of.
warnings.simplefilter("ignore", BuildBackendWarning)


@contextmanager
def calling(
    build: Build, folder: Path, log: Log, what: str, run: Callable[[Command, Mapping[str, str]], Result]
) -> Iterator[ProjectBuilder]:
    def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        if (result := run(cmd, extra_environ or {})).code:
            raise log.failure(cmd, result, what)

    try:
        yield ProjectBuilder(folder, python_tools(build).interpreter, runner)
    except BuildBackendException as error:
        if isinstance(error.exception, Error):
            raise error.exception from None
        raise Error(f"{what}: {error}.", "List its backend in [build-system] requires.") from None
    except BuildException as error:
        raise Error(f"{what}: {error}.".replace(str(folder), str(build.recipe.subdir))) from None
