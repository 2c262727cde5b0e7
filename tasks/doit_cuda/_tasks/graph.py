"""Describes our work to doit as tasks, and merges those tasks with the user's."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from doit.task import Task

from .action import Action
from .role import Role, is_ours
from .session import Session

#: A task, as the dict that doit takes from a task creator.
Spec = dict[str, Any]
#: The group of our hidden tasks. doit hides a task whose name starts with an underscore.
HIDDEN = "_cuda"
_DEFAULT_ROLE = Role()


def shown(session: Session, paths: Iterable[Path]) -> list[str]:
    """Returns the paths as `file_dep` and `targets` spell them."""
    return [session.project.shown(path) for path in paths]


def group(name: str, members: list[str], doc: str) -> Task:
    return Task(name, None, task_dep=members, has_subtask=True, doc=doc, meta=_DEFAULT_ROLE.meta)


def command(
    session: Session,
    work: Callable[[Session], int | dict[str, Any] | None],
    role: Role = _DEFAULT_ROLE,
    *,
    after: Iterable[Path] = (),
    gate: str = "",
    makes: Iterable[Path] = (),
) -> Spec:
    """Describes a task that runs whenever it is asked for.

    The task waits for the files in `after`, and for those that its `gate` names.
    """
    return {
        "actions": [Action(session, partial(work, session))],
        "file_dep": shown(session, after),
        "calc_dep": [f"{HIDDEN}:{gate}"] if gate else [],
        "targets": shown(session, makes),
        "uptodate": [False],
        "verbosity": 2,
        "meta": role.meta,
    }


def for_each_recipe(
    session: Session, name: str, describe: Callable[[list[str]], Spec], doc: str, doc_of_one: str
) -> Iterator[Task]:
    """Yields `name` for the recipes that are built by default, and `name:RECIPE` for each recipe."""
    yield Task(name, **describe(session.plan.default), has_subtask=True, doc=doc)
    for recipe in session.plan.recipes:
        yield Task(f"{name}:{recipe}", **describe([recipe]), subtask_of=name, doc=doc_of_one.format(recipe))


def create_gate(
    session: Session, name: str, doc: str, name_files: Callable[[Session], Iterable[Path]], after: str = ""
) -> Task:
    """Creates a hidden task that runs before a command's builds, and names the files which the command waits for.

    `name_files` may refuse the command before anything is built. `after` is a gate that this gate waits for in turn.
    """

    def work(session: Session) -> dict[str, list[str]]:
        files = shown(session, name_files(session))
        return {"file_dep": [] if session.single else files}

    return Task(f"{HIDDEN}:{name}", **command(session, work, gate=after), subtask_of=HIDDEN, doc=doc)


def merge(loaded: list[Task], ours: list[Task], imported: Collection[str]) -> list[Task]:
    """Returns the tasks that doit loaded from dodo.py, followed by ours.

    A task of ours is hidden if a task of the user's has its name, or if dodo.py has not imported it. The task is still
    kept, because our other tasks may need it, and find it by its targets.
    """
    users_names = {task.name for task in loaded if not is_ours(task)}
    not_imported = {task.name for task in ours if not task.subtask_of and task.name not in (*imported, HIDDEN)}
    # A step that a creator of the user's passes on is loaded already, and a target can have only one task.
    passed_on = {task.name for task in loaded if is_ours(task)}
    taken_targets = {target for task in loaded for target in task.targets}
    added = [task for task in ours if task.name not in passed_on]
    for task in added:
        task.targets = [target for target in task.targets if target not in taken_targets]
    merged = loaded + added
    for task in filter(is_ours, merged):
        if task.name in users_names or task.name in not_imported:
            task.name = f"_{task.name}"
    return merged
