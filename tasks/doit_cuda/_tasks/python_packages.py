"""The commands for a project's Python packages: develop and wheel."""

from __future__ import annotations

from pathlib import Path

from .. import _lazy
from .._build.clean import note_made
from .._build.plan import Build, Plan
from .._core import console
from .._core.errors import Error, UsageError
from .._core.log import Log
from .session import Session


def _is_package(build: Build) -> bool:
    return bool(build.recipe.wheel) or _lazy.choice.system(build) == "python"


def _in_order(plan: Plan) -> list[str]:
    """Those that may be packages, each after the ones that it needs, as it may depend on them."""
    return sorted(plan.may_be_packages, key=lambda name: len(plan.build(name).needs))


def _first_half(plan: Plan, name: str) -> Build:
    return plan.build(name, plan.portable_for[0], plan.pythons(name)[0])


def develop_sources_gate(session: Session) -> list[Path]:
    return [session.plan.build(name).stamp("patch") for name in session.plan.may_be_packages]


def _developed(plan: Plan) -> list[Build]:
    builds = list(filter(_is_package, map(plan.build, _in_order(plan) if plan.own else ["extension"])))
    if not builds:
        raise Error(
            "no recipe of this project is a Python package.",
            'Give one system = "python" or, if CMake installs the package, a `wheel` key.',
        )
    return builds


def develop_gate(session: Session) -> list[Path]:
    builds = _developed(session.plan)
    for build in builds:
        if _lazy.choice.system(build) == "cmake":
            _lazy.metadata.read(build)
        build.develop_dir.mkdir(parents=True, exist_ok=True)  # which has its build step fill it
    return [build.stamp("build") for build in builds]


def develop(session: Session) -> None:
    for build in _developed(session.plan):
        _lazy.develop.install(build)


def wheel_sources_gate(session: Session) -> list[Path]:
    return [_first_half(session.plan, name).stamp("patch") for name in session.plan.may_be_packages]


def _wheels(plan: Plan) -> list[list[Build]]:
    """For each wheel, its builds: one for each toolkit."""
    names = [name for name in _in_order(plan) if _is_package(_first_half(plan, name))] or ["extension"]
    return [
        [plan.build(name, cuda, python) for cuda in plan.portable_for]
        for name in names
        for python in plan.pythons(name)
    ]


def wheel_gate(session: Session) -> list[Path]:
    """Whatever can be refused is refused here, before any half compiles."""
    plan = session.plan
    wheels = _wheels(plan)
    if plan.own and wheels[0][0].recipe.name not in plan.own:
        console.warn(
            "note: no recipe of this project is a Python project or has a `wheel` key, "
            "so this is the wheel of doit-cuda's probe. "
            'A Python project with a CMakeLists.txt needs system = "python".'
        )
    majors = [plan.toolkit(cuda, download=True).major for cuda in plan.portable_for]
    if len(set(majors)) < len(majors):
        raise UsageError(
            "cuda= names two toolkits of one major version.", "A wheel holds one of each, such as cuda=12,13."
        )
    for build in (build for halves in wheels for build in halves if build.recipe.name in plan.own):
        first = _first_half(plan, build.recipe.name)
        system = _lazy.choice.system(first)
        if system == "cmake":
            _lazy.metadata.read(first)
        elif system != "python":
            raise Error(f"recipe {build.recipe.name} has a wheel key, which only a CMake project can have.")
        log = Log(build.log("download"), f"wheel:{build.name}")
        _lazy.preparation.choose(build, system, first.source / build.recipe.subdir, log)
    return [build.stamp("wheel") for halves in wheels for build in halves]


def wheel(session: Session) -> None:
    written: list[Path] = []
    for halves in _wheels(session.plan):
        if (path := _lazy.wheel.pack(halves, written)) not in written:
            written.append(path)
            note_made(session.project, path)
            console.say(session.project.shown(path))
