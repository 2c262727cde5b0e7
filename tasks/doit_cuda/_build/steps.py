"""The steps of a build, and whether one must run. doit decides by the stamps before it; all else is decided here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import _lazy
from .._core import fs
from .._core.cache import MISSING, small_digest
from .._core.errors import Error
from .._core.log import Log
from .._toolchain.choice import Absent
from .._trace import fingerprint
from .._trace.fingerprint import Fingerprint
from .._trace.seen import CONTENT, VARIABLE, Seen, World
from . import clone, deps, inputs, patch, stamps
from .environment import for_tools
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
    #: Any other reason to run.
    recheck: Callable[[Build], str] = lambda build: ""


CLONE = Step(
    "clone",
    "Check out {} at its revision, or unpack its archive.",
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
    "Find the toolkit and compiler, and supply the packages of {} without root.",
    lambda build: [],
    deps.inputs,
    deps.run,
    prepare=deps.prepare,
    recheck=deps.recheck,
)
CONFIGURE = Step(
    "configure",
    "Configure {}, or restore it from the build cache.",
    lambda build: [
        build.stamp("clone"),
        build.names("patch"),
        *(each.stamp("deps") for each in (build, *build.needs)),
        *(need.names("build") for need in build.needs),
    ],
    inputs.of_configure,
    lambda build, log: _lazy.work.configure(build, log),
)
BUILD = Step(
    "build",
    "Build {}; needs no GPU, driver or root.",
    lambda build: [build.stamp("patch"), build.stamp("configure"), *(need.stamp("build") for need in build.needs)],
    inputs.of_build,
    lambda build, log: _lazy.work.build(build, log),
)
WHEEL = Step(
    "wheel",
    "Make one half of the wheel, from {}.",
    lambda build: [build.stamp("build"), *(need.stamp("build") for need in build.needs)],
    inputs.of_wheel,
    lambda build, log: _lazy.variant.run(build, log),
)


def receipt(build: Build, step: Step) -> Receipt | None:
    saved = stamps.load(build.receipt(step.name))
    return Receipt(**saved) if saved else None


def why_stale(build: Build, step: Step, last: Receipt | None, *, may_write: bool) -> str:
    """Why the step must run, or "" if it need not. With `may_write`, the next answer comes sooner."""
    if not last:
        if build.stamp(step.name).exists() and stamps.load(build.stamp(step.name)) is None:
            return "its stamp is damaged, or from another version of doit-cuda"
        return "it did not finish last time" if build.log(step.name).exists() else "it has not run yet"
    if last.root != str(build.project.root):
        return "the project was moved or copied"
    if last.unknown:
        return "what it reads cannot be observed"
    try:
        changed = next(_changed_inputs(build, step, last), "") or step.recheck(build)
        return changed or _changed_world(build, step, last, may_write)
    except Absent:
        return "the toolkit or the compiler changed"
    except (Error, OSError):
        return "its inputs cannot be read"  # running the step says why


def _changed_inputs(build: Build, step: Step, last: Receipt) -> Iterator[str]:
    for field, now in fs.as_loaded(step.inputs(build)._asdict()).items():
        then = last.inputs.get(field)
        if isinstance(now, Mapping) and isinstance(then, Mapping):
            yield from (f"{name} changed" for name in {**now, **then} if now.get(name) != then.get(name))
        elif now != then:
            yield f"the {field.replace('_', ' ')} changed"
    for path, digest in last.stamps.items():
        if (found := small_digest(path)) != digest:
            yield f"{build.project.shown(path)} {'is missing' if found == MISSING else 'changed'}"


def _changed_world(build: Build, step: Step, last: Receipt, may_write: bool) -> str:
    def env() -> Mapping[str, str]:
        return for_tools(build, build.configuration.system)

    path = build.seen(step.name)
    hint = path.with_suffix(".quick")
    run_id, fields = fs.load(hint) or ("", ())
    if run_id == last.run and Fingerprint(*fields).holds(World(build.project, env)):
        return ""
    if (seen := fs.load(path)) is None:
        return "its list of what it read is damaged"
    # A variable or a source that the user changed says more than all that follows from it, and is found sooner.
    kinds = (VARIABLE, f"{CONTENT}{build.source}/")
    users = {key: state for key, state in seen.items() if key.startswith(kinds)}
    if reason := _first_change(users, World(build.project, env)):
        return reason
    world = World.of(seen, build.project, env)
    taken = fingerprint.take(seen, world) if may_write else None
    if reason := _first_change(seen, world):
        return reason
    if taken:
        with suppress(OSError):
            fs.save(hint, [last.run, taken])
    return ""


def _first_change(seen: Seen, world: World) -> str:
    key = min(world.changed(seen), key=lambda key: (key[0] != VARIABLE, key[0] != CONTENT, key), default="")
    return key and world.describe(key, seen[key])


def run(build: Build, step: Step) -> str:
    """Returns the id of the run."""
    _check_paths(build)
    step.prepare(build)
    # Read before the work starts, so that a change made meanwhile shows next time.
    asked = step.inputs(build)._asdict()
    build.receipt(step.name).unlink(missing_ok=True)
    outcome = step.run(build, Log(build.log(step.name), f"{step.name}:{build.name}"))
    stamps.save(build.stamp(step.name), outcome.result)
    stamps.save(build.names(step.name), outcome.names)
    fs.save(build.seen(step.name), outcome.seen)
    own = build.project.cache.digests([build.stamp(step.name), build.names(step.name)])
    done = Receipt(os.urandom(8).hex(), str(build.project.root), asked, own, outcome.unknown)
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
    for link in filter(Path.is_symlink, (build.folder, build.variant_dir)):
        raise Error(f"{build.project.shown(link)} is a symbolic link.", "Remove it; only .work itself may be one.")
