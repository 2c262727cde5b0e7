"""Works out which tasks a command line asks for, and with what arguments."""

import fnmatch
import os
from collections.abc import Collection, Mapping
from typing import Any

from doit.task import Task

from .._core.errors import UsageError, nearest
from .._project import settings
from .role import is_ours, needed_by, role_of
from .session import Session


def unknown_task(name: str, tasks: Mapping[str, Task]) -> UsageError:
    visible = [each for each in tasks if not each.startswith("_")]
    return UsageError(f"unknown task {name!r}.", nearest(name, visible, "`doit list --all` shows the tasks."))


def take_api_options(
    session: Session, options_by_task: Mapping[str, Mapping[str, Any] | None], our_names: Collection[str]
) -> None:
    """Gives the session the settings and files of a call such as run_tasks(loader, {"judge": {"files": ["log"]}})."""
    options: dict[str, Any] = {}
    for name, values in options_by_task.items():
        if values and name.partition(":")[0] in our_names:
            options |= values
    files = options.pop("files", [])
    if isinstance(files, str | os.PathLike):
        files = [files]
    session.api_settings = options
    session.arguments = [os.fspath(file) for file in files]


def names_ctest(words: list[str]) -> bool:
    return any(word.partition(":")[0] == "ctest" for word in words)


def find_task_before_help(words: list[str], tasks: Mapping[str, Task]) -> Task | None:
    """Returns the task that --help follows, if that task is ours."""
    task = None
    for word in words:
        if word in ("--help", "-h"):
            return task if is_ours(task) else None
        if not role_of(task).takes_files:
            task = tasks.get(word, task)
    return None


def take_files(session: Session, selected: list[str], command_line: list[str]) -> list[str]:
    """Gives the session the words that follow a task that takes files, and returns the selection without them.

    doit's own positional arguments would not do: doit drops a file name with '=' in it, and refuses `-`.
    """
    for index, name in enumerate(selected):
        if role_of(session.tasks.get(name)).takes_files:
            if name in command_line:
                _take_arguments(session, command_line[command_line.index(name) + 1 :])
            else:
                _take_arguments(session, selected[index + 1 :])
            return selected[: index + 1]
    return selected


def _take_arguments(session: Session, words: list[str]) -> None:
    for word in words:
        if "=" in word and not word.startswith("-"):  # doit has taken the word for a variable
            name = word.partition("=")[0]
            follows_output_option = session.arguments[-1:] in (["-o"], ["--output-dir"])
            is_path = "/" in name or follows_output_option or os.path.lexists(session.path(word))
            if name in settings.TABLE or not is_path:
                continue
            session.variables.pop(name, None)
        session.arguments.append(word)


def refuse_unknown_first_task(selected: list[str], tasks: Mapping[str, Task]) -> None:
    """Refuses a misspelt task with a hint. Only the first word is sure to be a task, and not a task's option."""
    if any(task.loader for task in tasks.values()):  # only doit can tell what a delayed task will create
        return
    if selected and "*" not in selected[0] and not needed_by(selected[:1], tasks):
        raise unknown_task(selected[0], tasks)


def _match_wildcard(pattern: str, tasks: Mapping[str, Task]) -> list[str]:
    """Returns what doit would match, less our hidden tasks and, unless the pattern has an @, the portable builds."""
    matches = []
    for name in fnmatch.filter(tasks, pattern):
        role = role_of(tasks[name])
        is_left_out = (role.is_ours and name.startswith("_")) or (role.portable and "@" not in pattern)
        if not is_left_out:
            matches.append(name)
    return matches


def expand_wildcards(selected: list[str], tasks: Mapping[str, Task]) -> list[str]:
    """Expands the wildcards in each task's `task_dep`, and returns the selection with its own expanded."""
    for task in tasks.values():
        task.task_dep += [name for pattern in task.wild_dep for name in _match_wildcard(pattern, tasks)]
        task.wild_dep = []
    expanded: list[str] = []
    previous = ""
    for index, word in enumerate(selected):
        if word in tasks and tasks[word].pos_arg:  # the remaining words are this task's arguments
            return expanded + selected[index:]
        is_option = word.startswith("-") or previous.startswith("-")
        matches = _match_wildcard(word, tasks) if "*" in word and not is_option else []
        expanded += matches if any(is_ours(tasks[name]) for name in matches) else [word]
        previous = word
    return expanded


def may_run_in_parallel(selected: list[str], tasks: Mapping[str, Task]) -> bool:
    """Tells whether the selection has steps that gain from running side by side, and nothing that forbids it.

    The user's own tasks, and commands that were typed one after another, keep their order.
    """
    needed = needed_by(selected, tasks).values()
    if not all(map(is_ours, needed)) or not all(name in tasks for name in selected):
        return False
    benchmarks = [task for task in needed if role_of(task).benchmark]
    if len(benchmarks) > 1:  # a compiler beside a benchmark would slow the benchmark
        return False
    may_build = any(role_of(task).step or task.calc_dep for task in needed)
    has_only_steps = all(role_of(task).step for task in needed if task.actions)
    return may_build and (has_only_steps or len(selected) == 1)
