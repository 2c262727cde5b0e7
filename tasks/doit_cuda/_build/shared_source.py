"""CMake builds a `path` in place. If the project generates files there, the builds that share the path take turns."""

from collections.abc import Callable

from .._core import fs
from .._core.locks import Lock
from .._store.keys import digest_of
from . import strays
from .plan import Build
from .stamps import Outcome


def _is_shared(build: Build) -> bool:
    """A wheel's variants are builds of one recipe."""
    others = (build.plan.build(name) for name in build.plan.own if name != build.recipe.name)
    return build.is_portable or any(other.source == build.source for other in others)


def take_turn(build: Build, work: Callable[[], Outcome]) -> Outcome:
    """Builds run side by side until one is found to write into the source. That one then does its work again, alone."""
    if build.is_pinned or build.source != build.origin or not _is_shared(build):
        return work()
    lock_file = build.project.work / ".cache" / f"{digest_of(str(build.source))}.lock"
    holder = f"another build of {build.project.shown(build.source)}"
    if not strays.has_any_in_source(build):
        with Lock(lock_file, holder, shared=True):
            outcome = work()
        if not strays.has_any_in_source(build):
            return outcome
        fs.remove(build.jobs_dir)  # a job may have read the other build's file
    with Lock(lock_file, holder):
        return work()
