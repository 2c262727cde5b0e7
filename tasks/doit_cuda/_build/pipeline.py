"""Runs a step when, and only when, its stamp no longer matches the world.

A step's stamp is removed before it runs and written after it, so a kill leaves it stale.
"""

from __future__ import annotations

import contextvars
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from .. import _console
from .._cache import MISSING
from .._errors import Error
from .._log import Log
from .._machine.choice import Absent
from . import clone, compile, configure, deps, patch
from .plan import Build, Stamp


class Step(Protocol):
    def inputs(self, build: Build, stamp: Stamp | None) -> dict[str, Any]:
        """JSON values by the names that a user knows them by. Must be quick."""

    def run(self, build: Build, log: Log) -> Stamp:
        """Do the work. The stamp's `inputs` are filled in by the caller."""


STEPS: dict[str, Step] = {"clone": clone, "patch": patch, "deps": deps, "configure": configure, "build": compile}
_UNFIT = {';"\\': "CMake", "\n\t|#^*<>": "Ninja", "$`": "nvcc", ":": "the compiler's search paths"}
#: The steps that are running now.
running: set[str] = set()


def _changes(build: Build, step: str, stamp: Stamp) -> Iterator[str]:
    project = build.project
    if stamp.inputs.get("the project's folder") != str(project.root):
        yield "the project was moved or copied"
        return
    now = _inputs(build, step, stamp)
    for name in {**now, **stamp.inputs}:
        if now.get(name) != stamp.inputs.get(name):
            yield f"{name} changed"
    digest = project.cache.digest
    for path, recorded in stamp.files.items():
        if (found := digest(path)) != recorded:
            yield f"{project.shown(path)} {'is missing' if found == MISSING else 'changed'}"
    for path in stamp.present:
        if not os.path.lexists(path):
            yield f"{project.shown(path)} is missing"


def _inputs(build: Build, step: str, stamp: Stamp | None) -> dict[str, Any]:
    return {"the project's folder": str(build.project.root), **STEPS[step].inputs(build, stamp)}


def why_stale(build: Build, step: str) -> str:
    """Why the step must run, or "" if it need not."""
    stamp = build.stamp(step)
    if not stamp:
        return "it did not finish last time" if (build.folder / f"{step}.log").exists() else "first run"
    if step == "clone" and clone.wants_update(build):
        return "update=true"
    try:
        return next(_changes(build, step, stamp), "")
    except Absent:
        return "the toolkit changed"
    except Error:
        return "its inputs cannot be read"  # running the step says why


def run(build: Build, step: str) -> None:
    label = f"{step}:{build.name}"
    running.add(label)
    try:
        _check_paths(build)
        if build.folder.is_symlink():
            raise Error(
                f"{build.project.shown(build.folder)} is a symbolic link.", "Remove it; only .work itself may be one."
            )
        if step == "deps":
            build.plan.toolkit(build.wish, download=True)
        # Read before the work starts, so that a change made meanwhile shows next time.
        before = _inputs(build, step, None)
        build.stamp_path(step).unlink(missing_ok=True)
        stamp = STEPS[step].run(build, Log(build.folder / f"{step}.log", label))
        build.save_stamp(step, stamp._replace(inputs={**before, **stamp.inputs}))
    finally:
        running.discard(label)


def _check_paths(build: Build) -> None:
    for folder in (build.project.root, build.source):
        for characters, tool in _UNFIT.items():
            if character := next((each for each in characters if each in str(folder)), None):
                raise Error(
                    f"the path {str(folder)!r} contains {character!r}, which {tool} cannot take.",
                    "Move or rename the folder.",
                )


def make(build: Build) -> None:
    """Bring a recipe up to date without doit, for builds that may fail or are chosen late."""
    for need in build.recipe.needs:
        make(build.plan.build(need, build.portable_for))
    for step in STEPS:
        if reason := why_stale(build, step):
            announce(f"{step}:{build.name}", reason)
            run(build, step)


def make_each(builds: Iterable[Build]) -> dict[str, Error]:
    """`make` side by side, each whatever becomes of the others. Returns the errors by build."""
    from concurrent.futures import ThreadPoolExecutor

    errors: dict[str, Error] = {}
    context = contextvars.copy_context()

    def attempt(build: Build) -> None:
        try:
            context.copy().run(make, build)
        except Error as error:
            errors[build.name] = error

    builds = list(builds)
    # Recipes with needs could meet in the same folder, so they take turns.
    together = 1 if any(build.recipe.needs for build in builds) else max(1, len(builds))
    with ThreadPoolExecutor(together) as pool:
        list(pool.map(attempt, builds))
    return errors


def announce(label: str, reason: str) -> None:
    _console.say(f".  {label}" if reason in ("", "first run") else f".  {label}\n   because {reason}")


def forget(build: Build, step: str) -> None:
    with suppress(OSError):
        build.stamp_path(step).unlink()
        (build.folder / f"{step}.log").unlink()
