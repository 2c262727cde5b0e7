"""Carries out one doit command: adds our tasks, checks the command line, runs the tasks and gives the exit code."""

import atexit
import gc
import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from doit import cmd_run
from doit.cmdparse import CmdParseError
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask
from doit.loader import generate_tasks

from .._core import children, console, signals
from .._core.errors import UNHEALTHY, UNKNOWN, Error, UsageError
from .._project import settings
from . import graph, selection
from . import session as sessions
from .reporter import ShouldContinue, Supervisor
from .role import is_ours, role_of, roles_needed_by
from .session import Session
from .variables import Variables

#: Our task creators, by the names of their tasks.
Creators = Mapping[str, Callable[[], Any]]
#: Our default for doit's -n. doit takes it for 0, and we can tell it from a 0 that the user has asked for.
OUR_CHOICE = False
_MOST_THREADS = 16


@contextmanager
def _collecting_garbage_less_often() -> Iterator[None]:
    """A build's lists of files are many small objects with no cycles, which Python would search again and again."""
    thresholds = gc.get_threshold()
    if thresholds[0]:  # zero means that the program has switched collection off
        gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Invocation:
    def __init__(self, command: Any, creators: Creators, variables: Variables, command_line: list[str]) -> None:
        """`command` is doit's command object."""
        self._command = command
        self._creators = creators
        self._command_line = command_line
        #: The names of those of our tasks that dodo.py has imported.
        self.imported_tasks: set[str] = set()
        #: What doit's command returned, or what an action of the user's passed to sys.exit.
        self._result: Any = None
        self._outer_session = sessions.process.session
        self.session = sessions.process.session = Session(variables)
        self.session.names_ctest = selection.names_ctest(command_line)

    def execute(self, doits_execute: Callable[..., Any], options: dict[str, Any]) -> Any:
        """Takes the place of the command's `_execute`, which is `doits_execute`, and returns the exit code."""
        session = self.session
        started = children.read_boot_clock()
        session.running = True
        with signals.as_interrupts(), _collecting_garbage_less_often():
            try:
                session.attempt(partial(self._prepare_and_execute, doits_execute, options))
            except SystemExit as request:
                self._note_users_exit(request.code)
            except KeyboardInterrupt:
                signals.stopping.set()
                children.end_descendants(since=started)
                session.report_error(Error("interrupted. Run again to go on from here."))
            finally:
                signals.stopping.set()  # for the threads that are still at work after an error
                session.close()
                outer = self._outer_session
                sessions.process.session = outer if outer and outer.running else None
        atexit.register(gc.freeze)  # spares the exit a collection that takes as long as a run with nothing to do
        return session.exit_code or self._result or 0

    def _note_users_exit(self, code: object) -> None:
        """Keeps the code that an action of the user's gave to sys.exit, unless it would mean unhealthy hardware."""
        if isinstance(code, int) and code != UNHEALTHY:
            self._result = code
        elif isinstance(code, str):
            self.session.report_error(Error(code))
        elif code:
            self.session.note_exit_code(UNKNOWN)

    def _prepare_and_execute(self, doits_execute: Callable[..., Any], options: dict[str, Any]) -> None:
        command, session = self._command, self.session
        selection.take_api_options(session, getattr(command.loader, "task_opts", None) or {}, self._creators)
        session.names_ctest |= selection.names_ctest(command.sel_tasks or [])
        self._add_our_tasks()
        self._open_console()
        if command.execute_tasks:
            if task := selection.find_task_before_help(command.sel_tasks or [], session.tasks):
                from . import explain

                session.console.records.write(explain.help(task))
                return
            command.sel_tasks = selection.take_files(session, command.sel_tasks, self._command_line)
        self._check_settings()
        try:
            with console.using(session.console):
                if "reporter" in options:  # `doit run`, or a command that a plugin derives from it
                    self._run_tasks(doits_execute, options)
                else:
                    from . import doit_commands

                    self._result = doit_commands.execute(session, command, options, partial(doits_execute, **options))
        except Error:  # a UsageError is an InvalidCommand too
            raise
        except (CmdParseError, InvalidCommand, InvalidDodoFile, InvalidTask) as error:
            raise UsageError(str(error).rstrip()) from None

    def _add_our_tasks(self) -> None:
        command = self._command
        already_loaded = {task.name for task in command.task_list if is_ours(task)}
        ours = []
        for name, creator in self._creators.items():
            if name not in already_loaded:
                ours += generate_tasks(name, creator(), creator.__doc__)
        command.task_list = graph.merge(command.task_list, ours, self.imported_tasks)
        self.session.tasks = {task.name: task for task in command.task_list}
        configured = [
            task.name for task in command.task_list if is_ours(task) and command.config.get(f"task:{task.name}")
        ]
        if configured:
            raise UsageError(
                f"the task {configured[0]} takes no options from doit.cfg or [tool.doit.tasks].",
                "Put the settings under [tool.doit-cuda] in pyproject.toml.",
            )

    def _open_console(self) -> None:
        command, session = self._command, self.session
        roles = [role_of(session.tasks.get(name)) for name in command.sel_tasks or ()]
        session.reopen_console(reserve_stdout=command.execute_tasks and any(role.owns_stdout for role in roles))
        command.outstream = session.console.records

    def _check_settings(self) -> None:
        variables = self.session.variables
        unknown = [name for name in variables if name not in settings.TABLE and not variables.belongs_to_user(name)]
        if unknown:
            raise settings.unknown(min(unknown), settings.COMMAND_LINE)
        if self.session.project.settings.via:
            from .._run import launchers

            launchers.choose(self.session.project.settings)  # refuses a wrong value

    def _run_tasks(self, doits_execute: Callable[..., Any], options: dict[str, Any]) -> None:
        command, session = self._command, self.session
        session.always_execute, session.single = options["always"], options["single"]
        session.is_verbose = options["verbosity"] == 2
        selection.refuse_unknown_first_task(command.sel_tasks, session.tasks)
        selected = command.sel_tasks = selection.expand_wildcards(command.sel_tasks, session.tasks)
        if settings.COMMAND_LINE in session.project.places.values():
            from . import unused_settings

            unused_settings.check(session, selected)
        roles = roles_needed_by(selected, session.tasks)
        session.project.downloading = any(role.fills_package_dir for role in roles)
        session.project.lock.is_being_made = any(role.writes_lockfile for role in roles)
        if options["num_process"] is OUR_CHOICE and selection.may_run_in_parallel(selected, session.tasks):
            options |= {"num_process": min(2 * len(session.plan.recipes), _MOST_THREADS), "par_type": "thread"}
        reporter = self._find_reporter(options["reporter"])
        with ExitStack() as stack:
            outfile = options["outfile"]
            if isinstance(outfile, str):
                outfile = stack.enter_context(open(outfile, "w", encoding="utf-8"))
            elif outfile is cmd_run.opt_outfile["default"]:
                outfile = None
            if options["num_process"] and options["par_type"] == "process":
                stack.enter_context(children.forking_workers())
                if not multiprocessing.get_start_method(allow_none=True):
                    multiprocessing.set_start_method("fork")  # our actions cannot be pickled
            elif any(role.benchmark and session.suite.all[role.benchmark].uses_gpus for role in roles):
                from .._devices import nvml_client

                nvml_client.start_early()
            supervisor = Supervisor(session, reporter, outfile, options["failure_verbosity"])
            should_continue = ShouldContinue(supervisor, options["continue_"])
            options |= {"reporter": supervisor, "outfile": None, "continue_": should_continue}
            doits_execute(**options)

    def _find_reporter(self, choice: Any) -> Any:
        """Returns the class for a reporter's name. DOIT_CONFIG may also give a class or an object."""
        reporters = self._command.reporters
        if not isinstance(choice, str):
            return choice
        if choice not in reporters:
            raise UsageError(f"there is no reporter {choice!r}.", f"Choose one of {', '.join(reporters)}.")
        return reporters[choice]
