"""Bare `doit`: all that this machine allows, and a word on each thing that it does not.

    machine ─ builds ┄ choose ─ run_bandwidth, or else the probe ─ checkup

`builds` is a setup task of `choose`, which is the one kind of dependency that doit lets fail.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from doit.task import Task

from .._core import console, cuda_driver
from .._core.errors import Error
from .._project.settings import DEFAULT_TESTS
from .._run import builtin_benchmarks
from . import graph, measuring
from .graph import HIDDEN
from .role import Role, role_of
from .session import Session

_BUILDS, _PROBE = f"{HIDDEN}:builds", f"{HIDDEN}:probe"


def tasks(session: Session) -> Iterator[Task]:
    def subtask(name: str, doc: str, **fields: object) -> Task:
        return Task(name, **{"actions": None, "meta": Role().meta, **fields}, subtask_of=HIDDEN, doc=doc)

    yield graph.hidden(session, "machine", "Name the builds that this machine has a use for.", _wanted)
    yield subtask(_BUILDS, "Build all that checkup wants.", calc_dep=[f"{HIDDEN}:machine"], uptodate=[graph.Always()])
    ours = graph.shown(session, (session.plan.build(name).stamp("build") for name in ("extension", "nvbandwidth")))
    role = Role(can_spare=(_BUILDS, *ours))
    yield subtask(
        f"{HIDDEN}:choose", "Choose what to measure.", setup=[_BUILDS], uptodate=[_Choice(session)], meta=role.meta
    )
    after = [session.plan.build("extension").stamp("build")]
    yield subtask(
        _PROBE, "Measure with the probe.", **graph.command(session, _probe, Role(benchmark="probe"), after=after)
    )


def _on_gpus(session: Session) -> bool:
    """`_wanted` has asked the driver already, so a remembered "no GPU" is right."""
    settings = session.project.settings
    if settings.device != "cuda":
        return False
    return bool(settings.binary or cuda_driver.remembered(session.project.cache).gpus) or measuring.has_lost_gpus()


def _wanted(session: Session) -> list[Path]:
    names = [*session.plan.default, "extension"]
    cuda_driver.remembered(session.project.cache, again_if_empty=True)
    if _on_gpus(session) and not session.project.settings.binary:
        names.append("nvbandwidth")
    if session.suite.own:
        console.warn("note: bare `doit` measures with doit-cuda's benchmarks; `doit bench` runs this project's.")
    elif session.plan.own:
        console.warn("note: bare `doit` builds this project's recipes, and then measures with doit-cuda's benchmarks.")
    return [session.plan.build(name).stamp("build") for name in dict.fromkeys(names)]


class _Choice(graph.Always):
    """Gives its task's values as a value saver, which runs in doit's main process and so knows what was built."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def configure_task(self, task: Task) -> None:
        task.value_savers.append(self._choose)

    def _left_out(self, recipe: str, what: str) -> None:
        if error := self._session.plan.errors.get(recipe):
            self._session.console.text.line(f"Left out {what}, which could not be built: {error.args[0]}")

    def _choose(self) -> dict[str, list[str]]:
        session = self._session
        if _on_gpus(session) and (session.project.settings.binary or "nvbandwidth" in session.built):
            self._left_out("extension", "the probe")
            # By its role, as a task of the user's may have taken its name.
            names = (name for name in ("run_bandwidth", "_run_bandwidth") if name in session.tasks)
            return {"task_dep": [name for name in names if role_of(session.tasks[name])]}
        self._left_out("nvbandwidth", "nvbandwidth")
        if "extension" in session.plan.errors:
            session.complain(Error("nothing can be measured, as the probe could not be built.", "The cause is above."))
        return {"task_dep": [_PROBE]}


def _probe(session: Session) -> int:
    project = session.project
    asked = project.settings
    # Its record says how it really ran.
    project.settings = replace(asked, device="cuda" if _on_gpus(session) else "cpu", tests=DEFAULT_TESTS)
    try:
        return measuring.measure(session, builtin_benchmarks.probe(project.settings))
    finally:
        project.settings = asked


def conclude(session: Session) -> None:
    if not _on_gpus(session):
        reason = cuda_driver.remembered(session.project.cache).problem or "device=cpu"
        console.say(f"Left out the GPU links, so no GPU was judged: {reason}.")
