"""How our work is described to doit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from doit.task import Task

from .action import Action
from .role import Role, role_of
from .session import Session

#: A task, as the dict that doit takes.
Spec = dict[str, Any]
HIDDEN = "_cuda"
_PLAIN = Role()


class Always:
    """An `uptodate` that is never true, in words for `doit info`."""

    def __init__(self, reason: str = "it runs each time that it is asked for") -> None:
        self._reason = reason

    def __call__(self) -> bool:
        return False

    def __str__(self) -> str:
        return self._reason


def shown(session: Session, paths: Iterable[Path]) -> list[str]:
    return [session.project.shown(path) for path in paths]


def command(
    session: Session,
    work: Callable[[Session], int | None],
    role: Role = _PLAIN,
    *,
    after: Iterable[Path] = (),
    gate: str = "",
    makes: Iterable[Path] = (),
) -> Spec:
    """A task that runs whenever it is asked for. `gate` is the hidden task that names more files to wait for."""
    return {
        "actions": [Action(session, partial(work, session))],
        "file_dep": shown(session, after),
        "task_dep": [],
        "calc_dep": [f"{HIDDEN}:{gate}"] if gate else [],
        "targets": shown(session, makes),
        "uptodate": [Always()],
        "verbosity": 2,
        "meta": role.meta,
    }


def hidden(session: Session, name: str, doc: str, gate: Callable[[Session], Iterable[Path]], after: str = "") -> Task:
    """A check that comes before a task's builds, and then names their files. `after` is a gate of its own."""

    def work() -> dict[str, list[str]]:
        files = shown(session, gate(session))
        return {"file_dep": [] if session.single else files}

    actions, gates = [Action(session, work)], [f"{HIDDEN}:{after}"] if after else []
    return Task(
        f"{HIDDEN}:{name}",
        actions,
        calc_dep=gates,
        uptodate=[Always()],
        subtask_of=HIDDEN,
        doc=doc,
        verbosity=2,
        meta=_PLAIN.meta,
    )


def group(name: str, members: list[str], doc: str) -> Task:
    return Task(name, None, task_dep=members, has_subtask=True, doc=doc, meta=_PLAIN.meta)


def merge(loaded: list[Task], ours: list[Task], exported: Collection[str]) -> list[Task]:
    """`loaded` and `ours`, of which those are hidden whose name a task of the user's has, or dodo.py did not import.

    They are kept, as our other tasks may need them, and find them by their targets.
    """
    taken = {task.name for task in loaded if not role_of(task)}
    renamed = {task.name for task in (*loaded, *ours) if role_of(task) and task.name in taken}
    renamed |= {task.name for task in ours if not (task.subtask_of or task.name in (*exported, HIDDEN))}
    # A step that a creator of the user's passes on is there already, and its targets can have only one task.
    present = {task.name for task in loaded if role_of(task)}
    targets = {target for task in loaded for target in task.targets}
    added = [task for task in ours if task.name not in present]
    for task in added:
        task.targets = [target for target in task.targets if target not in targets]
    every = [*loaded, *added]
    for task in every:
        if role_of(task) and task.name in renamed:
            task.name = f"_{task.name}"
    return every
