"""Which tasks a command line asks for, and with what."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Collection, Mapping
from typing import Any

from doit.task import Task

from .._core.errors import UsageError, nearest
from .._project import settings
from .role import needed_by, role_of
from .session import Session


def unknown(name: str, tasks: Mapping[str, Task]) -> UsageError:
    shown = [each for each in tasks if not each.startswith("_")]
    return UsageError(f"unknown task {name!r}.", nearest(name, shown, "`doit list --all` shows the tasks."))


def through_api(
    options: Mapping[str, Mapping[str, Any] | None], ours: Collection[str]
) -> tuple[dict[str, Any], list[str]]:
    """The settings and files in doit.api.run_tasks(loader, {"judge": {"files": ["log"], "format": "json"}})."""
    given: dict[str, Any] = {}
    for name, values in options.items():
        if values and name.partition(":")[0] in ours:
            given |= values
    files = given.pop("files", [])
    return given, [os.fspath(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)]


def asks_for_help(words: list[str], tasks: Mapping[str, Task]) -> Task | None:
    """The task of ours that --help follows."""
    task = None
    for word in words:
        if word in ("--help", "-h"):
            return task if task and role_of(task) else None
        if not (task and (role := role_of(task)) and role.takes_files):
            task = tasks.get(word, task)
    return None


def take_files(session: Session, selected: list[str], words: list[str], variables: dict[str, str]) -> list[str]:
    """Gives the session what follows a task that takes files, and returns the rest of the selection.

    As doit's positional arguments, a file name with '=' in it would be dropped, and `-` refused.
    """
    for index, name in enumerate(selected):
        if name in session.tasks and (role := role_of(session.tasks[name])) and role.takes_files:
            rest = selected[index + 1 :]
            for word in words[words.index(name) + 1 :] if name in words else rest:
                key, equals, _ = word.partition("=")
                if equals and word[0] != "-":
                    is_path = "/" in key or session.arguments[-1:] in (["-o"], ["--output-dir"])
                    if key in settings.TABLE or not (is_path or os.path.lexists(session.path(word))):
                        continue
                    variables.pop(key, None)
                session.arguments.append(word)
            return selected[: index + 1]
    return selected


def _expand(pattern: str, tasks: Mapping[str, Task]) -> list[str]:
    """As doit would, less our hidden tasks and, unless the pattern has an @, the portable builds."""
    found = []
    for name in fnmatch.filter(tasks, pattern):
        role = role_of(tasks[name])
        if not role or not (name.startswith("_") or (role.portable and "@" not in pattern)):
            found.append(name)
    return found


def checked(selected: list[str], tasks: Mapping[str, Task]) -> list[str]:
    """The selection, with a misspelt first task refused, and wildcards expanded here and in the tasks."""
    for task in tasks.values():
        task.task_dep += [name for pattern in task.wild_dep for name in _expand(pattern, tasks)]
        task.wild_dep = []
    # Only doit can tell what a delayed task will create.
    first = selected[0] if selected and not any(task.loader for task in tasks.values()) else "*"
    if "*" not in first and not needed_by([first], tasks):
        raise unknown(first, tasks)
    expanded: list[str] = []
    for index, word in enumerate(selected):
        if word in tasks and tasks[word].pos_arg:  # the rest are its arguments
            return expanded + selected[index:]
        is_option = word.startswith("-") or (index and selected[index - 1].startswith("-"))
        names = _expand(word, tasks) if "*" in word and not is_option else []
        expanded += names if any(role_of(tasks[name]) for name in names) else [word]
    return expanded


def may_overlap(selected: list[str], tasks: Mapping[str, Task]) -> bool:
    """Our steps run side by side. The user's own tasks, and commands typed one after another, keep their order."""
    needed = needed_by(selected, tasks).values()
    roles = [role for task in needed if (role := role_of(task))]
    if len(roles) < len(needed) or not all(name in tasks for name in selected):
        return False
    if sum(bool(role.benchmark) for role in roles) > 1:  # a compiler beside a benchmark would slow it
        return False
    only_steps = all(role.step for task, role in zip(needed, roles, strict=True) if task.actions)
    builds = any(role.step for role in roles) or any(task.calc_dep for task in needed)
    return builds and (only_steps or len(selected) == 1)
