"""The tasks behind bare `doit`, which measures all that this machine allows and says what it left out.

    machine ─ builds ┄ choose ─ run_bandwidth, or else the probe ─ checkup

`builds` is a setup task of `choose`, which is the one kind of dependency that doit lets fail.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from doit.task import Task

from .._core import console, cuda_driver
from .._core.errors import Error
from .._project.settings import DEFAULT_TESTS
from .._run import builtin_benchmarks
from . import graph, measuring
from .graph import HIDDEN
from .role import Role, is_ours
from .session import Session

_BUILDS, _PROBE = f"{HIDDEN}:builds", f"{HIDDEN}:probe"


def create_hidden_tasks(session: Session) -> list[Task]:
    probe_stamp, nvbandwidth_stamp = (session.plan.build(name).stamp("build") for name in ("extension", "nvbandwidth"))
    machine = graph.create_gate(session, "machine", "Name the builds that this machine has a use for.", _name_builds)
    without_action = partial(Task, actions=None, uptodate=[False], subtask_of=HIDDEN)
    builds = without_action(_BUILDS, calc_dep=[machine.name], doc="Build all that checkup wants.", meta=Role().meta)
    role = Role(optional_deps=(_BUILDS, *graph.shown(session, [probe_stamp, nvbandwidth_stamp])))
    choose = without_action(f"{HIDDEN}:choose", setup=[_BUILDS], doc="Choose what to measure.", meta=role.meta)
    # The choice is a value saver and not an action, because only doit's main process knows what was built.
    choose.value_savers.append(lambda: {"task_dep": _choose_tasks(session)})
    probe = graph.command(session, _measure_with_probe, Role(benchmark="probe"), after=[probe_stamp])
    return [machine, builds, choose, Task(_PROBE, **probe, subtask_of=HIDDEN, doc="Measure with the probe.")]


def _measures_gpus(session: Session) -> bool:
    settings = session.project.settings
    if settings.device != "cuda":
        return False
    # `_name_builds` has asked the driver again, so a remembered "no GPU" is right.
    return bool(settings.binary or cuda_driver.remembered(session.project.cache).gpus) or measuring.has_lost_gpus()


def _name_builds(session: Session) -> list[Path]:
    names = [*session.plan.default, "extension"]
    cuda_driver.remembered(session.project.cache, again_if_empty=True)
    if _measures_gpus(session) and not session.project.settings.binary:
        names.append("nvbandwidth")
    if session.suite.own:
        console.warn("note: bare `doit` measures with doit-cuda's benchmarks; `doit bench` runs this project's.")
    elif session.plan.own:
        console.warn("note: bare `doit` builds this project's recipes, and then measures with doit-cuda's benchmarks.")
    return [session.plan.build(name).stamp("build") for name in dict.fromkeys(names)]


def _choose_tasks(session: Session) -> list[str]:
    """Names the task that checkup waits for."""
    has_nvbandwidth = session.project.settings.binary or "nvbandwidth" in session.finished_builds
    if _measures_gpus(session) and has_nvbandwidth:
        _note_if_build_failed(session, "extension", "the probe")
        # Our task is hidden behind an underscore if a task of the user's has taken its name.
        return [name for name in ("run_bandwidth", "_run_bandwidth") if is_ours(session.tasks.get(name))]
    _note_if_build_failed(session, "nvbandwidth", "nvbandwidth")
    if "extension" in session.plan.errors:
        session.report_error(Error("nothing can be measured, as the probe could not be built.", "The cause is above."))
    return [_PROBE]


def _note_if_build_failed(session: Session, recipe: str, title: str) -> None:
    if error := session.plan.errors.get(recipe):
        session.console.text.write_line(f"Left out {title}, which could not be built: {error.args[0]}")


def _measure_with_probe(session: Session) -> int:
    project = session.project
    users_settings = project.settings
    # The record takes its settings from the project, and must say how the probe really ran.
    project.settings = replace(users_settings, device="cuda" if _measures_gpus(session) else "cpu", tests=DEFAULT_TESTS)
    try:
        return measuring.measure(session, builtin_benchmarks.probe(project.settings))
    finally:
        project.settings = users_settings


def note_missing_gpus(session: Session) -> None:
    if not _measures_gpus(session):
        reason = cuda_driver.remembered(session.project.cache).problem or "device=cpu"
        console.say(f"Left out the GPU links, so no GPU was judged: {reason}.")
