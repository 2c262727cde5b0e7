"""The steps of a build, and whether one must run. doit decides by the stamps before it; all else is decided here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import _files
from .._cache import MISSING
from .._errors import Error
from .._log import Log
from .._machine.choice import Absent
from . import clone, compile, configure, deps, patch, stamps
from .plan import Build
from .stamps import Fields, Outcome, Receipt

_UNFIT = {';"\\': "CMake", "\n\t|#^*<>": "Ninja", "$`": "nvcc", ":": "the compiler's search paths"}


class Step(NamedTuple):
    name: str
    doc: str
    #: The stamps that it starts from.
    after: Callable[[Build], list[Path]]
    #: The settings and tools that it depends on. Must be quick. A field's name is shown when it changes.
    inputs: Callable[[Build], Fields]
    run: Callable[[Build, Log], Outcome]
    #: Brings what `inputs` needs, which may be slow.
    prepare: Callable[[Build], object] = lambda build: None
    #: Any other reason to run, given the notes of the last run.
    recheck: Callable[[Build, Any], str] = lambda build, notes: ""


CLONE = Step(
    "clone",
    "Check out {} at its revision.",
    lambda build: [],
    clone.inputs,
    clone.run,
    recheck=clone.recheck,
)
PATCH = Step(
    "patch",
    "Apply the patches of {} to pristine files.",
    lambda build: [build.stamp("clone")],
    patch.inputs,
    patch.run,
)
DEPS = Step(
    "deps",
    "Find the toolkit, and supply the packages of {} without root.",
    lambda build: [],
    deps.inputs,
    deps.run,
    prepare=lambda build: build.plan.toolkit(build.requested_cuda, download=True),
)
CONFIGURE = Step(
    "configure",
    "Configure {} with CMake.",
    lambda build: [
        build.stamp("clone"),
        build.names("patch"),
        *(each.stamp("deps") for each in (build, *build.needs)),
        *(need.names("build") for need in build.needs),
    ],
    configure.inputs,
    configure.run,
    recheck=configure.recheck,
)
BUILD = Step(
    "build",
    "Build {}; needs no GPU, driver or root.",
    lambda build: [build.stamp("patch"), build.stamp("configure"), *(need.stamp("build") for need in build.needs)],
    compile.inputs,
    compile.run,
    recheck=compile.recheck,
)


def receipt(build: Build, step: Step) -> Receipt | None:
    saved = stamps.load(build.receipt(step.name))
    return Receipt(**saved) if saved else None


def why_stale(build: Build, step: Step, last: Receipt | None) -> str:
    """Why the step must run, or "" if it need not."""
    if not last:
        if build.stamp(step.name).exists() and stamps.load(build.stamp(step.name)) is None:
            return "its stamp is damaged, or from another version of doit-cuda"
        return "it did not finish last time" if build.log(step.name).exists() else "it has not run yet"
    if last.root != str(build.project.root):
        return "the project was moved or copied"
    try:
        return next(_changes(build, step, last), "") or step.recheck(build, last.notes)
    except Absent:
        return "the toolkit changed"
    except (Error, OSError):
        return "its inputs cannot be read"  # running the step says why


def _changes(build: Build, step: Step, last: Receipt) -> Iterator[str]:
    project = build.project
    for field, now in _files.as_loaded(step.inputs(build)._asdict()).items():
        then = last.inputs.get(field)
        if isinstance(now, Mapping) and isinstance(then, Mapping):
            yield from (f"{name} changed" for name in {**now, **then} if now.get(name) != then.get(name))
        elif now != then:
            yield f"the {field.replace('_', ' ')} changed"
    for path, recorded in last.files.items():
        if (found := project.cache.digest(path)) != recorded:
            yield f"{project.shown(path)} {'is missing' if found == MISSING else 'changed'}"
    for path in last.present:
        if not os.path.lexists(path):
            yield f"{project.shown(path)} is missing"


def run(build: Build, step: Step) -> str:
    """Returns the id of the run."""
    _check_paths(build)
    step.prepare(build)
    # Read before the work starts, so that a change made meanwhile shows next time.
    inputs = step.inputs(build)._asdict()
    build.receipt(step.name).unlink(missing_ok=True)
    outcome = step.run(build, Log(build.log(step.name), f"{step.name}:{build.name}"))
    stamps.save(build.stamp(step.name), outcome.result)
    stamps.save(build.names(step.name), outcome.names)
    files = {**outcome.files, **build.project.cache.digests([build.stamp(step.name), build.names(step.name)])}
    done = Receipt(os.urandom(8).hex(), str(build.project.root), inputs, files, list(outcome.present), outcome.notes)
    stamps.save(build.receipt(step.name), done)
    return done.run


def _check_paths(build: Build) -> None:
    for folder in (build.project.root, build.source):
        for characters, tool in _UNFIT.items():
            if character := next((each for each in characters if each in str(folder)), None):
                raise Error(
                    f"the path {str(folder)!r} contains {character!r}, which {tool} cannot take.",
                    "Move or rename the folder.",
                )
    if build.folder.is_symlink():
        raise Error(
            f"{build.project.shown(build.folder)} is a symbolic link.", "Remove it; only .work itself may be one."
        )
