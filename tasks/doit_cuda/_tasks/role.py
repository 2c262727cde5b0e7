"""What the rest of a run needs to know of one of our tasks. It travels in the task's `meta`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from doit.task import Task

_KEY = "doit-cuda"


class Role(NamedTuple):
    #: It needs the project's lock, and doit's state is saved after it.
    writes: bool = True
    #: The words that follow it on the command line are its own.
    takes_files: bool = False
    #: For a step: its name, and that of the build.
    step: str = ""
    build: str = ""
    #: It is there for a wheel or a bundle, so a wildcard does not select it.
    portable: bool = False
    #: The benchmark that it runs on this machine.
    benchmark: str = ""
    on_fleet: bool = False
    fills_package_dir: bool = False
    makes_lock: bool = False
    #: Its standard output is for a program to read, so all other text goes to standard error.
    owns_stdout: bool = False
    #: When one of the tasks that it needs fails, the others still run.
    keeps_going: bool = False
    #: Tasks whose failure, with that of all that they need, this one makes up for.
    can_spare: tuple[str, ...] = ()

    @property
    def meta(self) -> dict[str, Role]:
        return {_KEY: self}


def role_of(task: Task) -> Role | None:
    """None for a task of the user's."""
    return task.meta.get(_KEY) if task.meta else None


def needed_by(names: Iterable[str], tasks: Mapping[str, Task]) -> dict[str, Task]:
    """The tasks of these names or targets, and all that they are known to need beforehand."""
    makers = {target: task for task in tasks.values() for target in task.targets}
    found: dict[str, Task] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        task = tasks.get(name) or makers.get(name)
        if task and task.name not in found:
            found[task.name] = task
            pending += [*task.task_dep, *task.file_dep, *task.calc_dep]
            if not role_of(task):  # ours have setup tasks only where they can do without them
                pending += task.setup_tasks
    return found
