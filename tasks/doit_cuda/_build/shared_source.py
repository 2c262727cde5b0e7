"""CMake and Meson build a `path` in place, and may generate files there. So the builds that share it take turns."""

from contextlib import AbstractContextManager, nullcontext

from .._core.locks import Lock
from .._store.keys import digest_of
from .builders.system_choice import choose_system
from .plan import Build
from .systems import OUT_OF_SOURCE


def is_shared_with_other_recipe(build: Build) -> bool:
    others = (build.plan.build(name) for name in build.plan.own if name != build.recipe.name)
    return any(other.source == build.source for other in others)


def must_take_turns(build: Build) -> bool:
    """A wheel's variants are builds of one recipe."""
    if not build.has_users_source:
        return False
    return (build.is_portable or is_shared_with_other_recipe(build)) and choose_system(build) in OUT_OF_SOURCE


def taking_turn(build: Build) -> AbstractContextManager[object]:
    if not must_take_turns(build):
        return nullcontext()
    lock_file = build.project.work / ".cache" / f"{digest_of(str(build.source))}.lock"
    return Lock(lock_file, f"another build of {build.project.shown(build.source)}")
