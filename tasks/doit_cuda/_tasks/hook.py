"""Takes hold of the doit command that is loading our tasks.

A dodo.py cannot ask doit to lock the folder before using its state, to refuse a misspelt name=value,
to pass a task all of its arguments, or to keep exit code 1 for one meaning. Entry points could, but
they would reach every doit project on the machine. So the running command is found on the stack,
and its last stage is wrapped.
"""

from __future__ import annotations

import gc
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import FrameType, SimpleNamespace
from typing import Any

from doit import doit_cmd, loader
from doit.cmd_base import DoitCmdBase

from .. import _lock, _settings, _signals
from .._build import pipeline
from .._errors import UNHEALTHY, UNKNOWN, Error, UsageError, nearest
from . import graph, session
from .reporter import Reporter
from .state import State

# Tells a doit that one of the project's own tasks starts not to wait for its parent.
_HOLDER = "_DOIT_CUDA_HOLDS"
# run, clean and forget write too, and lock in their own wrappers.
_WRITING_COMMANDS = ("ignore", "reset-dep")


class _Variables(dict[str, str]):
    """Notes the names that the user's own tasks ask for with doit.get_var."""

    def __init__(self, values: dict[str, str]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def get(self, name: str, default: Any = None) -> Any:
        self.asked.add(name)
        return super().get(name, default)


def attach() -> dict[str, Any]:
    """Returns DOIT_CONFIG."""
    config: dict[str, Any] = {"default_tasks": ["checkup"], "par_type": "thread", "reporter": Reporter}
    frame: FrameType | None = sys._getframe()
    found: dict[str, dict[str, Any]] = {}
    while frame:
        if frame.f_code in (DoitCmdBase.execute.__code__, doit_cmd.DoitMain.run.__code__):
            found.setdefault(frame.f_code.co_name, dict(frame.f_locals))
        frame = frame.f_back
    if "execute" in found:
        command, params = found["execute"]["self"], found["execute"]["params"]
        _Hook(command, found.get("run", {}).get("cmd_args", []))
        # As defaults too, so that they hold when the user writes a DOIT_CONFIG of their own.
        defaults = {**config, "backend": graph.OURS, "dep_file": ".work/.state.json"}
        if "backend" in command.config_vals or "dep_file" in command.config_vals:
            defaults = config
        params.update_defaults({name: value for name, value in defaults.items() if name not in command.config_vals})
    return config


class _Hook:
    def __init__(self, command: Any, words: list[str]) -> None:
        self.command = command
        self.words = words
        self.session = session.current = session.Session()
        self.session.variables = self.variables = doit_cmd._CMDLINE_VARS = _Variables(doit_cmd._CMDLINE_VARS or {})
        self.session.exit_on_error = True
        self.locked = False
        command._backends[graph.OURS] = State
        command.loader.load_tasks = partial(self._load, command.loader.load_tasks)
        stage = command._execute
        command._execute = wraps(stage)(lambda *args, **options: self._execute(partial(stage, *args), options))

    def _load(self, load: Callable[..., Any], **arguments: Any) -> Any:
        # doit parses each task creator's source just to learn its line, which was a tenth of a probe's time.
        loader.inspect = SimpleNamespace(**{**vars(inspect), "getsourcelines": _first_line})
        try:
            return load(**arguments)
        except Error as error:
            self.session.complain(error)
            raise SystemExit(error.code) from None
        finally:
            loader.inspect = inspect

    def _execute(self, stage: Callable[..., Any], options: dict[str, Any]) -> Any:
        self.session.exit_on_error = False
        self.tasks = {task.name: task for task in self.command.task_list}
        result = None

        def work() -> None:
            nonlocal result
            if self.command.name == "run":
                self._take_files()
            self._refuse_unknown_settings()
            special = {"run": self._run, "clean": self._clean, "forget": self._forget}.get(self.command.name)
            if special:
                result = special(stage, options)
                return
            if self.command.name in _WRITING_COMMANDS:
                self._lock()
            result = stage(**options)
            if self.command.name == "info":  # doit gives 1 for a task that is not up to date
                result = 0

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, _stop)
        try:
            self.session.attempt(work)
        except SystemExit as ended:  # from one of the user's own actions
            if isinstance(ended.code, str):
                self.session.complain(Error(ended.code))
            result = (
                ended.code if isinstance(ended.code, int) and ended.code != UNHEALTHY else UNKNOWN if ended.code else 0
            )
        except KeyboardInterrupt:
            _signals.stopping.set()
            deadline = time.monotonic() + 10
            while pipeline.running and time.monotonic() < deadline:
                time.sleep(0.01)
            self.session.complain(Error("interrupted. Run again to go on from here."))
        gc.freeze()  # spares the exit a collection that takes as long as a run with nothing to do
        return self.session.exit_code(result or 0)

    def _take_files(self) -> None:
        """doit would drop a file name with '=' in it, and take a trailing -o DIR for two files."""
        selected = self.command.sel_tasks or []
        for index, name in enumerate(selected):
            if name in self.tasks and graph.is_ours(self.tasks[name]) and self.tasks[name].meta.get("files"):
                self.command.sel_tasks = selected[: index + 1]
                for word in self.words[self.words.index(name) + 1 :] if name in self.words else ():
                    key, equals, _ = word.partition("=")
                    if equals and word[0] != "-":
                        is_path = "/" in key or self.session.arguments[-1:] in (["-o"], ["--output-dir"])
                        if key in _settings.TABLE or not (is_path or os.path.lexists(self.session.path(word))):
                            continue
                        self.variables.pop(key, None)
                    self.session.arguments.append(word)
                return

    def _refuse_unknown_settings(self) -> None:
        for name in sorted(self.variables.keys() - _settings.TABLE.keys() - self.variables.asked):
            raise _settings.unknown(name, "the command line")

    def _lock(self) -> None:
        project = self.session.project
        if os.environ.get(_HOLDER) != str(project.root):
            _lock.Lock(project.work / ".lock", "another doit in this folder")
            os.environ[_HOLDER] = str(project.root)
        self.locked = True
        if isinstance(state := self.command.dep_manager.backend, State):
            state.reload()
            state.writable = True

    def _closure(self) -> list[Any] | None:
        """The selected tasks and all that they need, or None if only doit can tell."""
        pending, found = list(self.command.sel_tasks or self.tasks), {}
        for name in pending[:1]:
            plain = name not in self.tasks and not any(mark in name for mark in "*/.:")
            if plain and not any(task.loader or name in task.targets for task in self.tasks.values()):
                raise UsageError(f"unknown task {name!r}.", nearest(name, self.tasks, "`doit list` shows the tasks."))
        while pending:
            if (name := pending.pop()) not in self.tasks:
                return None
            if name not in found:
                task = found[name] = self.tasks[name]
                pending += task.task_dep
        return list(found.values())

    def _run(self, stage: Callable[..., Any], options: dict[str, Any]) -> int:
        self.session.force = options["always"]
        tasks = self._closure()
        all_ours = tasks is not None and all(map(graph.is_ours, tasks))
        if not (tasks and all_ours and all(task.meta.get(graph.READS_ONLY) for task in tasks)):
            self._lock()
        measure = self.tasks.get("run_bandwidth")
        if measure and measure in (tasks or ()) and graph.is_ours(measure) and measure.task_dep:
            from .measuring import pointless_to_build

            if pointless_to_build(self.session):
                measure.task_dep.clear()
        # Steps overlap. The user's own tasks, and commands typed one after another, keep their order.
        selected = self.command.sel_tasks or []
        only_steps = all(name.partition(":")[0] in pipeline.STEPS for name in selected)
        builds = all_ours and any(graph.STEP in task.meta for task in tasks or ())
        if builds and not options["num_process"] and (only_steps or len(selected) == 1):
            options |= {"num_process": min(2 * len(self.session.plan.recipes), 16), "par_type": "thread"}
        try:
            result = stage(**options)
        finally:
            if self.locked and "cache" in vars(self.session.project):
                with suppress(OSError):
                    self.session.project.cache.save()
        if result and not self.session.measured:
            self._record_failed_build(tasks or [])
        return UNKNOWN if result else 0

    def _record_failed_build(self, tasks: list[Any]) -> None:
        for name in {task.name for task in tasks if graph.is_ours(task)} & {"run_bandwidth", "probe"}:
            from .measuring import could_not_run

            could_not_run(self.session, name, Error("the build, or another task before it, failed."))

    def _clean(self, stage: Callable[..., Any], options: dict[str, Any]) -> None:
        from .._build.clean import clean

        project = self.session.project
        if project.work.is_dir():
            self._lock()
        everything = options["cleanall"] or not options["pos_args"]
        state = self.command.dep_manager
        for task in filter(graph.is_ours, self.tasks.values()) if everything else ():
            task.clean_actions = []
            if not options["dryrun"]:
                state.remove(task.name)
        stage(**options)
        if everything:
            lock = project.work / ".lock"
            # The state file is still there only if it holds the user's own tasks.
            spare = [lock, project.root / state.name]
            clean(self.session.plan, dry_run=options["dryrun"], spare=spare)
            if not (options["dryrun"] or project.work.is_symlink()):
                lock.unlink(missing_ok=True)
                with suppress(OSError):
                    project.work.rmdir()

    def _forget(self, stage: Callable[..., Any], options: dict[str, Any]) -> None:
        from .._check import fresh

        self._lock()
        state, plan = self.command.dep_manager, self.session.plan
        forgotten: list[str] = list(self.tasks) if options["forget_all"] else []
        remove = state.remove
        state.remove = lambda name: (forgotten.append(name), remove(name))  # type: ignore[func-returns-value]
        stage(**options)
        for name in self.tasks if "checkup" in forgotten else forgotten:
            step, _, recipe = name.partition(":")
            if step in pipeline.STEPS and recipe in plan.recipes:
                pipeline.forget(plan.build(recipe), step)
            elif name == "run_bandwidth":
                fresh.forget(plan.project, fresh.here())


def _first_line(creator: Any) -> tuple[list[str], int]:
    code = getattr(inspect.unwrap(creator), "__code__", None)
    return ([], code.co_firstlineno) if code else inspect.getsourcelines(creator)


def _stop(number: int, frame: FrameType | None) -> None:
    if not _signals.stopping.is_set():
        _signals.stopping.set()
        raise KeyboardInterrupt
