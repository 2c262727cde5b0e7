"""A task for each step of each build."""

from collections.abc import Iterator, Mapping

from doit.task import Task

from .._build import reruns
from .._build import steps as build_steps
from .._build.plan import Build, Plan
from .._build.stamps import Outcome
from .._build.steps import Step
from .._core.log import Log
from .action import RESULT, Action
from .graph import group, shown
from .role import Role
from .session import Session

# Among the values that doit keeps for a step, this is the id of its last run.
_RUN = "run"


def _load_work(step: Step) -> reruns.Work:
    """A step's work is imported only when the step runs."""
    if step is build_steps.CLONE:
        from .._build.sources import clone

        return clone.run
    if step is build_steps.PATCH:
        from .._build.sources import patch

        return patch.run
    if step is build_steps.DEPS:
        from .._build.packages import deps

        return deps.run
    if step is build_steps.WHEEL:
        from .._wheel import variant

        return variant.run
    from .._build import building

    return building.configure if step is build_steps.CONFIGURE else _build_and_refresh


def _build_and_refresh(build: Build, log: Log) -> Outcome:
    """After `doit develop`, each build also brings the installed package up to date."""
    from .._build import building

    outcome = building.compile_and_install(build, log)
    if not build.develop_dir.exists():
        from .._python.pip import warn_of_orphans

        warn_of_orphans(build.project, build.plan.recipes, log)
        return outcome
    from .._wheel import develop

    return outcome._replace(states=outcome.states | develop.refresh_package(build, outcome.states, log))


class UpToDate:
    """A step's `uptodate`: whether its receipt still holds. The stamps before the step are doit's to compare."""

    def __init__(self, session: Session, build: Build, step: Step) -> None:
        self._session, self._build, self._step = session, build, step
        self._is_first_run = False
        self._reason = ""

    def __call__(self, task: Task, values: Mapping[str, str]) -> bool:
        receipt = reruns.load_receipt(self._build, self._step)
        self._is_first_run = not (receipt or self._build.log(self._step.name).exists())
        self._reason = reruns.why_stale(self._build, self._step, receipt, may_write=self._session.locked)
        if receipt and not self._reason and values.get(_RUN) != receipt.run:
            self._reason = "doit has no record of its last run, as after `doit forget`, a kill or amend=true"
        return not self._reason

    def __str__(self) -> str:
        return self._reason

    def title(self, task: Task) -> str:
        reason = self._reason
        if not reason and task.dep_changed:
            reason = build_steps.describe_stamp(self._build, self._session.project.root / min(task.dep_changed))
        return f"{task.name}\n   because {reason}" if reason and not self._is_first_run else str(task.name)


def steps(session: Session, name: str) -> Iterator[Task]:
    """Yields `STEP` for the recipes that are built by default, and `STEP:NAME` for each build."""
    plan, step = session.plan, getattr(build_steps, name.upper())
    yield group(step.name, [f"{step.name}:{name}" for name in plan.default], step.doc.format("each recipe"))
    builds = [plan.build(name, cuda) for cuda in (None, *plan.portable_for) for name in plan.recipes]
    yield from _make_tasks(session, step, builds + _list_wheel_builds(plan))


def wheel_steps(session: Session) -> Iterator[Task]:
    return _make_tasks(session, build_steps.WHEEL, _list_wheel_builds(session.plan))


def _list_wheel_builds(plan: Plan) -> list[Build]:
    names = plan.may_be_packages if "extension" in plan.own else [*plan.may_be_packages, "extension"]
    return [
        plan.build(name, cuda, python) for name in names for python in plan.pythons(name) for cuda in plan.portable_for
    ]


def _make_tasks(session: Session, step: Step, builds: list[Build]) -> Iterator[Task]:
    for build in {build.name: build for build in builds}.values():
        yield _make_task(session, build, step)


def _make_task(session: Session, build: Build, step: Step) -> Task:
    def work() -> dict[str, str]:
        run_id = reruns.run_step(build, step, _load_work(step))
        return {_RUN: run_id, RESULT: session.project.cache.digest(str(build.stamp(step.name)))}

    up_to_date = UpToDate(session, build, step)
    targets = shown(session, [build.stamp(step.name), build.names(step.name), build.receipt(step.name)])
    if step is build_steps.BUILD:
        # Each output is named in both spellings, so that either one in a user's file_dep leads here.
        targets += dict.fromkeys([*shown(session, build.outputs), *map(str, build.outputs)])
    return Task(
        f"{step.name}:{build.name}",
        [Action(session, work)],
        file_dep=shown(session, step.after(build)),
        targets=targets,
        uptodate=[up_to_date],
        title=up_to_date.title,
        clean=[_Clean(session, build)] if step is build_steps.BUILD and not build.is_portable else [],
        subtask_of=step.name,
        doc=step.doc.format(build.name),
        verbosity=2,
        meta=Role(step=step.name, build=build.name, portable=build.is_portable).meta,
    )


class _Clean:
    def __init__(self, session: Session, build: Build) -> None:
        self._session, self._build = session, build

    def __call__(self, dryrun: bool) -> None:
        from .._build.clean import clean

        self._session.attempt(lambda: clean(self._build.plan, dry_run=dryrun, only=self._build.name))

    def __str__(self) -> str:
        return f"<remove the build of {self._build.name}"  # doit drops the first character
