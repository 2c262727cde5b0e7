"""The tasks behind bare `doit`, which takes every check that this machine allows and says what it left out.

    machine ─ builds ┄ choose ─ checkup

`builds` is a setup task of `choose`, which is the one kind of dependency that doit lets fail.
"""

from functools import partial
from pathlib import Path

from doit.task import Task

from .._core import console, cuda_driver
from .._project.benchmark import Benchmark
from . import graph, measuring
from .graph import HIDDEN
from .role import Role, role_of
from .session import Session

_BUILDS = f"{HIDDEN}:builds"
_TITLES = {"extension": "the probe", "nvbandwidth": "nvbandwidth"}
ROLE = Role(is_whole_check=True)


def create_hidden_tasks(session: Session) -> list[Task]:
    stamps = [session.plan.build(name).stamp("build") for name in _TITLES]
    machine = graph.create_gate(
        session, "machine", "Choose the builds that checkup needs on this machine.", _name_builds
    )
    without_action = partial(Task, actions=None, uptodate=[False], subtask_of=HIDDEN)
    builds = without_action(
        _BUILDS, calc_dep=[machine.name], doc="Build the programs that checkup runs.", meta=Role().meta
    )
    role = Role(optional_deps=(_BUILDS, *graph.shown(session, stamps)))
    choose = without_action(f"{HIDDEN}:choose", setup=[_BUILDS], doc="Choose what to measure.", meta=role.meta)
    # The choice is a value saver and not an action, because only doit's main process knows what was built.
    choose.value_savers.append(lambda: {"file_dep": _name_finished_builds(session)})
    return [machine, builds, choose]


def _has_gpus(session: Session) -> bool:
    # `_name_builds` has asked the driver again, so a remembered "no GPU" is right.
    return bool(cuda_driver.remembered(session.project.cache).gpus) or measuring.nvml_finds_driver()


def _measures_gpus(session: Session) -> bool:
    settings = session.project.settings
    return settings.device == "cuda" and (bool(settings.binary) or _has_gpus(session))


def _list_checks(session: Session) -> list[Benchmark]:
    """With no GPU in sight, a program that the user has named is still started."""
    checks = session.suite.whole_check(with_gpus=_measures_gpus(session))
    if _measures_gpus(session) and not _has_gpus(session):
        return [
            each for each in checks if not each.recipe and (each.command or session.project.settings.gpus)
        ] or checks
    return checks


def _name_builds(session: Session) -> list[Path]:
    cuda_driver.remembered(session.project.cache, again_if_empty=True)
    names = [*session.plan.default, *(each.recipe for each in _list_checks(session) if each.recipe)]
    if session.suite.own:
        console.warn("note: bare `doit` measures with doit-cuda's benchmarks; `doit bench` runs this project's.")
    elif session.plan.own:
        console.warn("note: bare `doit` builds this project's recipes, and then measures with doit-cuda's benchmarks.")
    return [session.plan.build(name).stamp("build") for name in dict.fromkeys(names)]


def _name_finished_builds(session: Session) -> list[str]:
    for recipe, title in _TITLES.items():
        if error := session.plan.errors.get(recipe):
            session.console.text.write_line(f"Left out {title}, which could not be built: {error.args[0]}")
    finished = sorted(session.finished_builds.intersection(_TITLES))
    return graph.shown(session, (session.plan.build(name).stamp("build") for name in finished))


def run(session: Session) -> int:
    """Takes each check whose build is among the task's files, which `choose` has named."""
    finished = {path for task in session.tasks.values() if role_of(task).is_whole_check for path in task.file_dep}

    def is_built(benchmark: Benchmark) -> bool:
        recipe = benchmark.recipe
        return not recipe or session.project.shown(session.plan.build(recipe).stamp("build")) in finished

    checks = _list_checks(session)
    left_out = [f"Left out {each.name}, which was not built." for each in checks if not is_built(each)]
    reason = cuda_driver.remembered(session.project.cache).problem or "device=cpu"
    if not _measures_gpus(session):
        left_out.append(f"Left out the GPU links, so no GPU was judged: {reason}.")
    elif not _has_gpus(session):
        left_out.append(f"Left out the checks that need the driver: {reason}.")
    return measuring.measure_all(session, checks, [each for each in checks if is_built(each)], left_out)
