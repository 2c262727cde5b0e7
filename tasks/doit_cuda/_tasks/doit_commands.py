"""What we add to doit's commands other than `run`: clean, forget, ignore, reset-dep, info, help and strace."""

import glob
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from doit.cmd_base import subtasks_iter, tasks_and_deps_iter
from doit.task import Task

from .._build.clean import clean
from . import explain, selection, unused_settings
from .reporter import Reporter, Supervisor
from .role import is_ours, role_of, roles_needed_by
from .session import Session

#: Does what doit's own command would have done, and returns its result.
Proceed = Callable[[], Any]
Options = Mapping[str, Any]


def execute(session: Session, command: Any, options: Options, proceed: Proceed) -> Any:
    """Carries out doit's command object `command`, and returns what doit expects from it."""
    match command.name:
        case "clean":
            return _clean(session, command.dep_manager, options, proceed)
        case "info":
            return _show_info(session, command.dep_manager, options, proceed)
        case "help":
            return _show_help(session, options, proceed)
        case "forget":
            session.lock()
            _forget_ours(session, command, options)
        case "ignore" | "reset-dep":
            session.lock()
        case "strace":  # this command runs tasks, and always with the reporter of this name
            command.reporters["console"] = Supervisor(session, Reporter, None, failure_verbosity=0)
    return proceed()


def _clean(session: Session, dep_manager: Any, options: Options, proceed: Proceed) -> None:
    """Cleans every build if no task is named. doit would clean only what the default tasks are known to need."""
    project, dry_run = session.project, options["dryrun"]
    unused_settings.check_clean(session, options["pos_args"])
    if project.work.is_dir() or (options["cleanforget"] and not dry_run):
        session.lock()
    if options["pos_args"] and not options["cleanall"]:
        proceed()
        return
    for task in filter(is_ours, session.tasks.values()):
        task.clean_actions = []
        if not dry_run:
            dep_manager.backend.remove_every_build_type(task.name)
    proceed()
    lock = project.work / ".lock"
    # doit's state is still there only if it holds the user's own tasks. dbm adds endings to the file's name.
    state_files = glob.glob(glob.escape(str(project.root / dep_manager.name)) + "*")
    clean(session.plan, dry_run=dry_run, spare=[lock, *map(Path, state_files)])
    if not (dry_run or project.work.is_symlink()):
        lock.unlink(missing_ok=True)
        with suppress(OSError):
            project.work.rmdir()


def _forget_ours(session: Session, command: Any, options: Options) -> None:
    """Forgets our tasks and their fresh passes. Those are not in doit's state, as a benchmark may run with no lock."""
    from .._run import passes

    for task in filter(is_ours, _find_tasks_to_forget(session.tasks, command, options)):
        command.dep_manager.remove(task.name)
        role = role_of(task)
        if role.benchmark:
            passes.forget_all(session.project, session.suite.all[role.benchmark], passes.Where.HERE)
        if role.measures_fleet:
            for benchmark in session.suite.all.values():
                passes.forget_all(session.project, benchmark, passes.Where.FLEET)


def _find_tasks_to_forget(tasks: Mapping[str, Task], command: Any, options: Options) -> list[Task]:
    if options["forget_all"]:
        return list(tasks.values())
    if command.sel_default_tasks and options["forget_disable_default"]:
        return []
    named = [name for name in command.sel_tasks or () if name in tasks]
    # What our checkup needs is chosen late, so doit cannot follow it.
    if "checkup" in named and any(role.optional_deps for role in roles_needed_by(named, tasks)):
        return list(tasks.values())
    if options["forget_sub"]:
        return list(tasks_and_deps_iter(tasks, named))
    return [task for name in named for task in (tasks[name], *subtasks_iter(tasks, tasks[name]))]


def _show_info(session: Session, dep_manager: Any, options: Options, proceed: Proceed) -> None:
    """Drops doit's result, which is 1 for a task that is not up to date, and would mean unhealthy hardware."""
    tasks, names = session.tasks, options["pos_args"]
    if len(names) == 1 and names[0] not in tasks:
        raise selection.unknown_task(names[0], tasks)
    if len(names) == 1 and is_ours(tasks[names[0]]):
        state = None if options["hide_status"] else dep_manager
        session.console.records.write(explain.info(tasks[names[0]], tasks, state))
    else:
        proceed()


def _show_help(session: Session, options: Options, proceed: Proceed) -> Any:
    task = session.tasks.get(options["pos_args"][0])
    if not is_ours(task):
        return proceed()
    session.console.records.write(explain.help(task))
    return True  # tells doit that the task was found
