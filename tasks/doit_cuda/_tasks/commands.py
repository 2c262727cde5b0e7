"""What we do around each of doit's commands: run, clean, forget, info and help."""

from __future__ import annotations

import atexit
import gc
import glob
import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from doit import cmd_run
from doit.cmd_base import subtasks_iter, tasks_and_deps_iter
from doit.cmdparse import CmdParseError
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask
from doit.loader import generate_tasks

from .._build.clean import clean
from .._core import children, console, signals
from .._core.errors import UNHEALTHY, UNKNOWN, Error, UsageError
from .._project import settings
from . import explain, graph, selection
from . import session as sessions
from .reporter import Overseer, Reporter
from .role import needed_by, role_of
from .session import Session
from .variables import Variables

#: The last stage of one of doit's commands, which takes the command's options.
Stage = Callable[..., Any]
_MOST_THREADS = 16


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A build's lists of files are many small objects with no cycles, which Python would search again and again."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and 100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Invocation:
    def __init__(
        self,
        command: Any,
        creators: Mapping[str, Callable[[], Any]],
        variables: Variables,
        words: list[str],
        params: Mapping[str, Any],
    ) -> None:
        self._command, self._creators, self._variables, self._words = command, creators, variables, words
        self._params = params
        #: The names in dodo.py, those of our tasks that are among them, and the options on the command line.
        self.namespace: Mapping[str, object] = {}
        self.exported: set[str] = set()
        self.typed: frozenset[str] = frozenset()
        self._result: Any = None
        self._outer = sessions.process.session
        self.session = sessions.process.session = Session(self._is_theirs)

    def _is_theirs(self, name: str) -> bool:
        return self._variables.is_theirs(name, self.namespace.values())

    def execute(self, stage: Stage, options: dict[str, Any]) -> Any:
        session, started = self.session, children.boot_clock()
        session.running = True
        with signals.as_interrupts(), _fewer_collections():
            try:
                session.attempt(lambda: self._execute(stage, options))
            except SystemExit as ended:  # from one of the user's own actions
                self._note_exit(ended.code)
            except KeyboardInterrupt:
                signals.stopping.set()
                children.end_commands(started)
                session.complain(Error("interrupted. Run again to go on from here."))
            finally:
                signals.stopping.set()  # for threads that are still at work after an error
                session.wait_for_work()
                session.close()
                sessions.process.session = self._outer if self._outer and self._outer.running else None
        atexit.register(gc.freeze)  # spares the exit a collection that takes as long as a run with nothing to do
        return session.exit_code or self._result or 0

    def _note_exit(self, code: object) -> None:
        if isinstance(code, int) and code != UNHEALTHY:
            self._result = code
        elif isinstance(code, str):
            self.session.complain(Error(code))
        elif code:
            self.session.note(UNKNOWN)

    def _execute(self, stage: Stage, options: dict[str, Any]) -> None:
        command, session = self._command, self.session
        through_api = getattr(command.loader, "task_opts", None) or {}
        session.given, session.arguments = selection.through_api(through_api, self._creators)
        self._add_our_tasks()
        for name, task in session.tasks.items():
            if role_of(task) and command.config.get(f"task:{name}"):
                raise UsageError(f"the task {name} has no options for doit's files to set.", "Use [tool.doit-cuda].")
        named = (role_of(session.tasks[name]) for name in command.sel_tasks or () if name in session.tasks)
        session.take_console(spare_stdout=command.execute_tasks and any(role and role.owns_stdout for role in named))
        command.outstream = session.console.records
        if command.execute_tasks:
            if topic := selection.asks_for_help(command.sel_tasks or [], session.tasks):
                session.console.records.write(explain.help(topic))
                return
            command.sel_tasks = selection.take_files(session, command.sel_tasks, self._words, self._variables)
        for name in sorted(self._variables.keys() - settings.TABLE.keys()):
            if not self._is_theirs(name):
                raise settings.unknown(name, "the command line")
        if session.project.settings.via:
            from .._run import launchers

            launchers.choose(session.project.settings.via)  # refuses a wrong value
        if command.name in ("forget", "ignore", "reset-dep"):
            session.lock()
        around = {"clean": self._clean, "forget": self._forget, "info": self._info, "help": self._help}
        if command.name == "strace":  # it runs tasks, and always with this reporter
            command.reporters["console"] = Overseer(session, Reporter, None, {"failure_verbosity": 0})
        try:
            with console.using(session.console):
                if "reporter" in options:
                    self._run(stage, options)
                elif command.name in around:
                    self._result = around[command.name](stage, options)
                else:
                    self._result = stage(**options)
        except Error:
            raise
        except (CmdParseError, InvalidCommand, InvalidDodoFile, InvalidTask) as error:
            raise UsageError(str(error).rstrip()) from None

    def _add_our_tasks(self) -> None:
        loaded = self._command.task_list
        made = {task.name for task in loaded if role_of(task)}
        creators = {name: creator for name, creator in self._creators.items() if name not in made}
        ours = [task for name, each in creators.items() for task in generate_tasks(name, each(), each.__doc__)]
        self._command.task_list = graph.merge(loaded, ours, self.exported)
        self.session.tasks = {task.name: task for task in self._command.task_list}

    def _run(self, stage: Stage, options: dict[str, Any]) -> None:
        command, session = self._command, self.session
        session.always, session.single = options["always"], options["single"]
        selected = command.sel_tasks = selection.checked(command.sel_tasks, session.tasks)
        roles = list(filter(None, map(role_of, needed_by(selected, session.tasks).values())))
        session.project.downloading = any(role.fills_package_dir for role in roles)
        session.project.lock.is_being_made = any(role.makes_lock for role in roles)
        if not self._user_chose("num_process") and selection.may_overlap(selected, session.tasks):
            options |= {"num_process": min(2 * len(session.plan.recipes), _MOST_THREADS), "par_type": "thread"}
        chosen = options["reporter"]
        if isinstance(chosen, str):
            if chosen not in command.reporters:
                raise UsageError(f"there is no reporter {chosen!r}.", f"Choose one of {', '.join(command.reporters)}.")
            chosen = command.reporters[chosen]
        with ExitStack() as stack:
            outstream = options["outfile"]
            if isinstance(outstream, str):
                outstream = stack.enter_context(open(outstream, "w", encoding="utf-8"))
            elif outstream is cmd_run.opt_outfile["default"]:
                outstream = None
            if options["num_process"] and options["par_type"] == "process":
                stack.enter_context(children.forking_workers())
                if not multiprocessing.get_start_method(allow_none=True):
                    multiprocessing.set_start_method("fork")  # our actions cannot be pickled
            elif any(role.benchmark and session.suite.all[role.benchmark].uses_gpus for role in roles):
                from .._devices import nvml

                nvml.start_early()
            overseer = Overseer(session, chosen, outstream, {"failure_verbosity": options["failure_verbosity"]})
            stack.callback(session.save_cache)
            going_on = _GoingOn(overseer, options["continue_"])
            stage(**options | {"reporter": overseer, "outfile": None, "continue_": going_on})

    def _user_chose(self, option: str) -> bool:
        in_dodo = self.namespace.get("DOIT_CONFIG")
        chosen = {*self.typed, *self._command.config_vals, *(in_dodo if isinstance(in_dodo, dict) else ())}
        return option in chosen or bool(self._params[option])

    def _clean(self, stage: Stage, options: dict[str, Any]) -> None:
        """With no task named, doit would clean only what the default tasks are known to need."""
        session, state = self.session, self._command.dep_manager
        project, dry_run = session.project, options["dryrun"]
        forgets = options["cleanforget"] and not dry_run
        if project.work.is_dir() or forgets:
            session.lock()
        everything = options["cleanall"] or not options["pos_args"]
        for task in filter(role_of, session.tasks.values()) if everything else ():
            task.clean_actions = []
            if not dry_run:
                state.backend.remove_every_type(task.name)
        stage(**options)
        if everything:
            lock = project.work / ".lock"
            # The state is still there only if it holds the user's own tasks. dbm adds endings to its name.
            state_files = map(Path, glob.glob(glob.escape(str(project.root / state.name)) + "*"))
            clean(session.plan, dry_run=dry_run, spare=[lock, *state_files])
            if not (dry_run or project.work.is_symlink()):
                lock.unlink(missing_ok=True)
                with suppress(OSError):
                    project.work.rmdir()

    def _forget(self, stage: Stage, options: dict[str, Any]) -> None:
        """Fresh passes are not in doit's state, as a measurement may run without the project's lock."""
        from .._run import passes

        command, session = self._command, self.session
        tasks, named = session.tasks, [name for name in command.sel_tasks or () if name in session.tasks]
        if command.sel_default_tasks and options["forget_disable_default"] and not options["forget_all"]:
            named = []
        forgotten = [each for name in named for each in (tasks[name], *subtasks_iter(tasks, tasks[name]))]
        if options["forget_sub"]:
            forgotten = list(tasks_and_deps_iter(tasks, named))
        # What checkup needs is chosen late, so doit cannot follow it.
        is_checkup = any((role := role_of(each)) and role.can_spare for each in needed_by(named, tasks).values())
        if options["forget_all"] or (is_checkup and "checkup" in named):
            forgotten = list(tasks.values())
        for task in forgotten:
            if not (role := role_of(task)):
                continue
            command.dep_manager.remove(task.name)
            if role.benchmark:
                passes.forget_all(session.project, session.suite.all[role.benchmark], passes.Where.HERE)
            for benchmark in session.suite.all.values() if role.on_fleet else ():
                passes.forget_all(session.project, benchmark, passes.Where.FLEET)
        stage(**options)

    def _info(self, stage: Stage, options: dict[str, Any]) -> None:
        """doit's exit code would be 1 for a task that is not up to date."""
        tasks, names = self.session.tasks, options["pos_args"]
        if len(names) == 1 and names[0] not in tasks:
            raise selection.unknown(names[0], tasks)
        if len(names) == 1 and role_of(tasks[names[0]]):
            state = None if options["hide_status"] else self._command.dep_manager
            self.session.console.records.write(explain.info(tasks[names[0]], tasks, state))
        else:
            stage(**options)

    def _help(self, stage: Stage, options: dict[str, Any]) -> Any:
        task = self.session.tasks.get(options["pos_args"][0])
        if not (task and role_of(task)):
            return stage(**options)
        self.session.console.records.write(explain.help(task))
        return True


class _GoingOn:
    """doit's --continue, which it tests after each failure. Bare `doit` and `doit bench` outlast some without it."""

    def __init__(self, overseer: Overseer, asked: bool) -> None:
        self._overseer, self._asked = overseer, asked

    def __bool__(self) -> bool:
        return self._asked or self._overseer.last_failure_tolerated
