"""A task for each step of each build."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from doit.task import Task

from .._build import steps as build_steps
from .._build.clean import clean
from .._build.plan import Build, Plan
from .._build.steps import Step
from .action import RESULT, Action
from .graph import group, shown
from .role import Role
from .session import Session

# Among the values that doit keeps for a step.
_RUN = "run"


class Current:
    """A step's `uptodate`: whether its receipt still holds. The stamps before it are doit's to compare."""

    def __init__(self, session: Session, build: Build, step: Step) -> None:
        self._session, self._build, self._step = session, build, step
        self._first_run = False
        self._reason = ""

    def __call__(self, task: Task, values: Mapping[str, str]) -> bool:
        receipt = build_steps.receipt(self._build, self._step)
        self._first_run = not (receipt or self._build.log(self._step.name).exists())
        self._reason = build_steps.why_stale(self._build, self._step, receipt, may_write=self._session.locked)
        if receipt and not self._reason and values.get(_RUN) != receipt.run:
            self._reason = "doit has no record of its last run"
        return not self._reason

    def __str__(self) -> str:
        return self._reason

    def title(self, task: Task) -> str:
        changed = [f"{path} changed" for path in sorted(task.dep_changed or ())]
        reason = self._reason or next(iter(changed), "")
        return f"{task.name}\n   because {reason}" if reason and not self._first_run else str(task.name)


def steps(session: Session, name: str) -> Iterator[Task]:
    """`STEP:NAME` for each recipe, `STEP` for those that the project builds by default, and the portable builds."""
    plan, step = session.plan, getattr(build_steps, name.upper())
    yield group(step.name, [f"{step.name}:{name}" for name in plan.default], step.doc.format("each recipe"))
    builds = [plan.build(name, cuda) for cuda in (None, *plan.portable_for) for name in plan.recipes]
    for build in {build.name: build for build in (*builds, *_halves(plan))}.values():
        yield _step(session, build, step)


def _halves(plan: Plan) -> Iterator[Build]:
    for name in (*plan.may_be_packages, *([] if "extension" in plan.own else ["extension"])):
        yield from (plan.build(name, cuda, python) for python in plan.pythons(name) for cuda in plan.portable_for)


def wheel_steps(session: Session) -> Iterator[Task]:
    for build in {build.name: build for build in _halves(session.plan)}.values():
        yield _step(session, build, build_steps.WHEEL)


def _step(session: Session, build: Build, step: Step) -> Task:
    def work() -> dict[str, str]:
        return {_RUN: build_steps.run(build, step), RESULT: session.project.cache.digest(str(build.stamp(step.name)))}

    current = Current(session, build, step)
    targets = shown(session, [build.stamp(step.name), build.names(step.name), build.receipt(step.name)])
    cleaning = []
    if step is build_steps.BUILD:
        # Under both spellings, so that either one in a user's file_dep leads here.
        targets += dict.fromkeys([*shown(session, build.outputs), *map(str, build.outputs)])
        cleaning = [_Clean(session, build)] if build.portable_for is None else []
    return Task(
        f"{step.name}:{build.name}",
        [Action(session, work)],
        file_dep=shown(session, step.after(build)),
        targets=targets,
        uptodate=[current],
        title=current.title,
        clean=cleaning,
        subtask_of=step.name,
        doc=step.doc.format(build.name),
        verbosity=2,
        meta=Role(step=step.name, build=build.name, portable=build.portable_for is not None).meta,
    )


class _Clean:
    def __init__(self, session: Session, build: Build) -> None:
        self._session, self._build = session, build

    def __call__(self, dryrun: bool) -> None:
        self._session.attempt(lambda: clean(self._build.plan, dry_run=dryrun, only=self._build.name))

    def __str__(self) -> str:
        return f"<remove .work/{self._build.name}"  # doit drops the first character
