"""Calls a project's build backend, words its errors as ours, and supplies what it asks for."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from .._build.environment import python_tools
from .._build.plan import Build
from .._core.errors import Error
from .._core.log import Log
from .._core.process import Command, Result
from .._trace.seen import Seen
from . import environments, interpreter, preparation, requirements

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


def supply(build: Build, asked: Iterable[str], log: Log) -> Seen:
    """The packages that the backend asks for beyond those that the project declares."""
    more = requirements.parse(sorted(asked), f"the backend of {build.name}")
    python = interpreter.ask(python_tools(build).interpreter)
    is_met = all(environments.is_met(each, python) for each in more)
    return {} if is_met else preparation.prepare(build, "python", log, more)
