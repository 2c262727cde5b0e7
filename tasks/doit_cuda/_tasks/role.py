"""What the rest of a run needs to know about one of our tasks, and which tasks a task needs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from doit.task import Task

_META_KEY = "doit-cuda"


class Role(NamedTuple):
    """Each of our tasks carries a role in its `meta`."""

    is_ours: bool = True
    #: `doit info` shows this for a task that is never up to date.
    why_always_run: str = "it runs each time that it is asked for"
    #: The task writes in the project, and so needs the project's lock.
    needs_lock: bool = True
    #: The words that follow the task on the command line are its arguments.
    takes_files: bool = False
    #: The task is this step of this build.
    step: str = ""
    build: str = ""
    #: The step belongs to a build for a wheel or a bundle, so a wildcard does not select it.
    portable: bool = False
    #: The task runs this benchmark on this machine.
    benchmark: str = ""
    is_whole_check: bool = False
    measures_fleet: bool = False
    measures_network: bool = False
    fills_package_dir: bool = False
    writes_lockfile: bool = False
    #: The task's standard output is for a program to read, so all other text goes to standard error.
    owns_stdout: bool = False
    #: When one of the task's dependencies fails, the others still run.
    keeps_going: bool = False
    #: The task can do without these tasks or targets, so their failure is only a warning.
    optional_deps: tuple[str, ...] = ()

    @property
    def meta(self) -> dict[str, "Role"]:
        return {_META_KEY: self}


def role_of(task: Task | None) -> Role:
    """Returns a role with nothing special for a task of the user's, or for one that does not exist."""
    meta: Mapping[str, Role] = (task and task.meta) or {}
    return meta.get(_META_KEY, Role(is_ours=False))


def is_ours(task: Task | None) -> bool:
    return role_of(task).is_ours


def needed_by(names: Iterable[str], tasks: Mapping[str, Task]) -> dict[str, Task]:
    """Returns the tasks with these names or targets, and all the tasks that those are known to need so far."""
    by_target = {target: task for task in tasks.values() for target in task.targets}
    needed: dict[str, Task] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        task = tasks.get(name) or by_target.get(name)
        if task and task.name not in needed:
            needed[task.name] = task
            pending += [*task.task_dep, *task.file_dep, *task.calc_dep]
            if not is_ours(task):  # our tasks have setup tasks only where they can do without them
                pending += task.setup_tasks
    return needed


def roles_needed_by(names: Iterable[str], tasks: Mapping[str, Task]) -> list[Role]:
    return [role_of(task) for task in needed_by(names, tasks).values()]
