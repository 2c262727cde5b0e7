"""The one file that reaches into doit, for what no public hook gives.

A dodo.py cannot ask doit to wait with opening its state, to put configuration files above DOIT_CONFIG, to show it
the whole command line, or to let it choose the exit code. Entry points could, but they would reach every doit project
on the machine. So the running command is found on the stack, and its last stage is handed to commands.py.
"""

from __future__ import annotations

import copy
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import doit
from doit import cmd_base, doit_cmd

from .._core.errors import UsageError
from . import session as sessions
from .commands import Invocation
from .reporter import Reporter
from .session import Session
from .state import BACKEND, JsonFile, State
from .variables import Variables

_CREATORS: dict[str, Callable[[], Any]] = {}
_ATTACHED = "doit_cuda_session"


def _defaults() -> dict[str, Any]:
    return {"default_tasks": ["checkup"], "par_type": "thread", "reporter": Reporter}


#: Where the user has left it alone, configuration files outrank it.
DOIT_CONFIG = _defaults()


def install(creators: Mapping[str, Callable[[], Any]]) -> None:
    """Attach to the command that is importing dodo.py, and to any later one that is given our tasks."""
    _CREATORS.update(creators)
    load_config = cmd_base.NamespaceTaskLoader.load_doit_config

    def load_doit_config(loader: Any) -> Any:
        config = load_config(loader)
        command = _locals_of(cmd_base.DoitCmdBase.execute).get("self")
        exported = {name for name, each in _CREATORS.items() if loader.namespace.get(f"task_{name}") is each}
        if not (command and (exported or hasattr(command, _ATTACHED))):
            return config
        session()
        # Ours are created after the user's, who may ask for a name=value or take a task's name.
        command.invocation.exported, command.invocation.namespace = exported, loader.namespace
        command.loader = copy.copy(loader)
        ours = {f"task_{name}" for name in exported}
        command.loader.namespace = {name: each for name, each in loader.namespace.items() if name not in ours}
        if config is not DOIT_CONFIG:
            return config
        return {name: value for name, value in config.items() if (name, value) not in _defaults().items()}

    cmd_base.NamespaceTaskLoader.load_doit_config = load_doit_config
    session()


def session() -> Session:
    """That of the running command. Outside one, our tasks can be looked at, and refuse to run."""
    frame = _locals_of(cmd_base.DoitCmdBase.execute)
    if not frame:
        return sessions.current()
    if not hasattr(frame["self"], _ATTACHED):
        try:
            _attach(frame["self"], frame["params"], frame["args"], frame.get("dodo_config"))
        except (AttributeError, KeyError, TypeError) as error:
            version = ".".join(map(str, doit.__version__))
            problem = f"doit-cuda cannot attach to doit {version} ({error!r}), so its exit codes would not hold."
            raise UsageError(problem, "Run `pip install 'doit==0.37.*'`.") from None
    attached: Session = getattr(frame["self"], _ATTACHED)
    return attached


def _locals_of(function: Any) -> dict[str, Any]:
    """Of the innermost call of `function` in this thread; empty if there is none."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not function.__code__:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _open_closed_streams() -> None:
    """doit would crash on one, and the next file to be opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


def _attach(command: Any, params: Any, args: list[str], dodo_config: dict[str, Any] | None) -> None:
    """`dodo_config` is given if doit has read it and opened its state already, as under a loader of the user's."""
    _open_closed_streams()
    variables = doit_cmd._CMDLINE_VARS = Variables(doit_cmd._CMDLINE_VARS or {})
    words = _locals_of(doit_cmd.DoitMain.run).get("cmd_args", [])
    invocation = command.invocation = Invocation(command, _CREATORS, variables, words, params)
    setattr(command, _ATTACHED, invocation.session)

    in_files = command.config_vals
    ours = _defaults() | ({} if "dep_file" in in_files else {"backend": BACKEND})
    params.update_defaults({name: value for name, value in ours.items() if name not in in_files})
    if tasks := in_files.get("default_tasks"):  # doit itself takes these only from DOIT_CONFIG
        params.update_defaults({"default_tasks": tasks.replace(",", " ").split() if isinstance(tasks, str) else tasks})
    backends = {**command._backends, BACKEND: JsonFile}
    command._backends = {name: partial(State, invocation.session, each) for name, each in backends.items()}
    if dodo_config is not None:
        params.update_defaults(dodo_config)
        command.sel_tasks = args or params["default_tasks"]
        checker, codec = type(command.dep_manager.checker), command.get_codec_cls(params["codec_cls"])
        state = cmd_base.Dependency(command._backends[params["backend"]], params["dep_file"], checker, codec)
        command.dep_manager = doit.Globals.dep_manager = state

    stage = command._execute
    invocation.typed = frozenset(params._non_default_keys)
    command._execute = wraps(stage)(lambda **options: invocation.execute(stage, options))
