"""The commands for a fleet: bundle and fleet."""

from pathlib import Path

from .._build.plan import Build
from .._core import console
from .build_commands import announce
from .session import Session


def _note_if_recipes_are_unused(session: Session) -> None:
    if session.plan.own and not session.suite.chosen:
        console.warn("note: this project declares no benchmark, so this takes doit-cuda's own and none of its recipes.")


def _bundled_builds(session: Session) -> dict[str, Build]:
    """Returns the portable build of each recipe that a bundled benchmark needs."""
    recipes = [benchmark.recipe for benchmark in session.suite.for_fleet if benchmark.recipe]
    return {recipe: session.plan.build(recipe, session.plan.requested_cuda) for recipe in recipes}


def bundle_gate(session: Session) -> list[Path]:
    _note_if_recipes_are_unused(session)
    return [build.stamp("build") for build in _bundled_builds(session).values()]


def bundle(session: Session) -> None:
    from .._run.bundle import PortableBuild, pack

    builds = {
        recipe: PortableBuild(
            folder=build.build_dir,
            outputs=build.outputs,
            source=build.source,
            commit=build.checkout.commit,
            toolkit_root=build.toolkit.root,
            toolkit_version=build.toolkit.version,
            architectures=build.cmake_architectures,
        )
        for recipe, build in _bundled_builds(session).items()
    }
    pack(session.project, session.suite.for_fleet, builds)
    announce(session, session.project.bundle)


def fleet_gate(session: Session) -> list[Path]:
    """Refuses wrong settings, and asks for the bundle unless bundle= names one."""
    from .._run.fleet import choose

    settings = session.project.settings
    session.suite.check_floors()
    choose(settings)  # so that wrong nodes are refused before anything is built
    if session.suite.own and not settings.benchmark:
        console.warn("note: this runs the project's own benchmarks; benchmark=nvbandwidth checks the links.")
    if settings.bundle:
        _note_if_recipes_are_unused(session)
        return []
    return [session.project.bundle]


def fleet(session: Session) -> int:
    from .._run.fleet import measure

    return measure(session.suite, force=session.always_execute)
