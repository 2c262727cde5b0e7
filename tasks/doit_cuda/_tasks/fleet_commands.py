"""The commands for a fleet: bundle, fleet and network."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._build.plan import Build
from .._core import console
from .._core.errors import Error, UsageError
from .._model.catalogue import NETWORK
from .._project.benchmark import Benchmark
from .._run import builtin_benchmarks
from .build_commands import announce
from .session import Session


def _note_if_recipes_are_unused(session: Session) -> None:
    if session.plan.own and not session.suite.chosen:
        console.warn(
            "note: this project declares no benchmark, so doit-cuda's benchmarks are used, and none of your recipes."
        )


def _bundled_builds(session: Session, benchmarks: Sequence[Benchmark]) -> dict[str, Build]:
    """Returns the portable build of each recipe that a bundled benchmark needs."""
    recipes = [benchmark.recipe for benchmark in benchmarks if benchmark.recipe]
    return {recipe: session.plan.build(recipe, session.plan.requested_cuda) for recipe in recipes}


def bundle_gate(session: Session) -> list[Path]:
    _note_if_recipes_are_unused(session)
    return [build.stamp("build") for build in _bundled_builds(session, session.suite.for_fleet).values()]


def bundle(session: Session) -> None:
    benchmarks = list(session.suite.for_fleet)
    if "extension" not in session.plan.own and any(each.recipe == "extension" for each in benchmarks):
        benchmarks.append(builtin_benchmarks.network(session.project.settings))
    _pack(session, benchmarks, session.project.bundle)
    announce(session, session.project.bundle)


def _pack(session: Session, benchmarks: Sequence[Benchmark], path: Path) -> None:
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
        for recipe, build in _bundled_builds(session, benchmarks).items()
    }
    pack(session.project, benchmarks, builds, path)


def fleet_gate(session: Session) -> list[Path]:
    """Refuses wrong settings, and asks for the bundle unless bundle= names one."""
    from .._run.fleet import check

    settings = session.project.settings
    session.suite.check_floors()
    check(settings, "fleet")  # so that wrong nodes are refused before anything is built
    if session.suite.own and not settings.benchmark:
        console.warn("note: this runs the project's own benchmarks; benchmark=nvbandwidth checks the links.")
    if settings.bundle:
        _note_if_recipes_are_unused(session)
        return []
    return [session.project.bundle]


def fleet(session: Session) -> int:
    from .._run.fleet import measure

    return measure(session.suite, force=session.always_execute)


def network_gate(session: Session) -> list[Path]:
    """Refuses wrong settings, and asks for our program unless bundle= names a bundle."""
    from .._run.network.command import check

    settings = session.project.settings
    session.suite.check_floors()
    check(settings)
    if settings.bundle:
        return []
    if "extension" in session.plan.own:
        problem = "doit network needs the built-in recipe extension, which this project's own replaces."
        raise UsageError(problem, "Rename your recipe, or name a bundle from another project with bundle=.")
    return [session.plan.build("extension", session.plan.requested_cuda).stamp("build")]


def network(session: Session) -> int:
    """Unless bundle= names one, the nodes get a bundle with that program alone, which takes no nvbandwidth to build."""
    from .._run.bundle import read
    from .._run.network.command import measure

    project = session.project
    with tempfile.TemporaryDirectory() as scratch:
        path = project.root / (project.settings.bundle or f"{scratch}/bundle.tar.gz")
        if not project.settings.bundle:
            _pack(session, [builtin_benchmarks.network(project.settings)], path)
        content, manifest = read(project, path, [])
    if NETWORK not in manifest.programs:
        raise Error(f"{project.shown(path)} does not hold {NETWORK}.", "Leave out bundle=, or run `doit bundle` again.")
    return measure(session.suite, content)
