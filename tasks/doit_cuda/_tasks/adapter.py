"""The one file that reaches into doit's private parts, for what no public hook gives.

A dodo.py cannot ask doit to wait with opening its state, to put configuration files above DOIT_CONFIG, to show it
the whole command line, or to let it choose the exit code. Entry points could, but they would reach every doit project
on the machine. So the running command is found on the stack, and its `_execute` is replaced by an `Invocation`.
"""

import copy
import inspect
import os
import sys
from collections.abc import Mapping
from functools import partial, wraps
from typing import Any

import doit
from doit import cmd_base, doit_cmd

from .._core.errors import UsageError
from . import session as sessions
from .invocation import OUR_CHOICE, Creators, Invocation
from .reporter import Reporter
from .session import Session
from .state import BACKEND, JsonFile, LazyBackend
from .variables import Variables

_creators: dict[str, Any] = {}


def _default_config() -> dict[str, Any]:
    return {"default_tasks": ["checkup"], "par_type": "thread", "reporter": Reporter}


#: doit's configuration files outrank each entry that the user has left as it is.
DOIT_CONFIG = _default_config()


def install(creators: Creators) -> None:
    """Attaches to the command that is importing dodo.py, and to any later command that is given our tasks."""
    _creators.update(creators)
    load_config = cmd_base.NamespaceTaskLoader.load_doit_config
    cmd_base.NamespaceTaskLoader.load_doit_config = lambda loader: _adopt_dodo(loader, load_config(loader))
    attach()


def attach() -> Session:
    """Attaches to the running command unless that is done already, and returns the command's session.

    Outside a command, our tasks can be looked at, and refuse to run.
    """
    frame = _find_locals(cmd_base.DoitCmdBase.execute)
    if not frame:
        return sessions.current()
    command = frame["self"]
    if not _is_attached(command):
        try:
            _attach_to(command, frame["params"], frame["args"], frame.get("dodo_config"))
        except (AttributeError, KeyError, TypeError) as error:
            version = ".".join(map(str, doit.__version__))
            problem = f"doit-cuda cannot attach to doit {version} ({error!r}), so its exit codes would not hold."
            raise UsageError(problem, "Run `pip install 'doit==0.37.*'`.") from None
    invocation: Invocation = command.doit_cuda_invocation
    return invocation.session


def _is_attached(command: Any) -> bool:
    return hasattr(command, "doit_cuda_invocation")


def _find_locals(function: Any) -> dict[str, Any]:
    """Returns the variables of the innermost call of `function` in this thread, or nothing if there is no such call."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not function.__code__:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _adopt_dodo(loader: Any, config: dict[str, Any]) -> dict[str, Any]:
    """Takes our task creators out of a dodo.py that doit has loaded, and returns its DOIT_CONFIG less our defaults."""
    command = _find_locals(cmd_base.DoitCmdBase.execute).get("self")
    imported = {name for name, creator in _creators.items() if loader.namespace.get(f"task_{name}") is creator}
    if not (command and (imported or _is_attached(command))):  # the project does not use doit-cuda
        return config
    attach().variables.dodo_namespace = loader.namespace
    command.doit_cuda_invocation.imported_tasks = imported
    # The invocation creates our tasks after the user's, which may ask for a name=value or take a task's name.
    ours = {f"task_{name}" for name in imported}
    command.loader = copy.copy(loader)
    command.loader.namespace = {name: value for name, value in loader.namespace.items() if name not in ours}
    if config is not DOIT_CONFIG:
        return config
    return {name: value for name, value in config.items() if (name, value) not in _default_config().items()}


def _attach_to(command: Any, params: Any, args: list[str], dodo_config: dict[str, Any] | None) -> None:
    """Takes over a command. The arguments are the variables of the same names in doit's `DoitCmdBase.execute`."""
    _open_closed_streams()
    variables = doit_cmd._CMDLINE_VARS = Variables(doit_cmd._CMDLINE_VARS or {})
    command_line = _find_locals(doit_cmd.DoitMain.run).get("cmd_args", [])
    invocation = Invocation(command, _creators, variables, command_line)
    command.doit_cuda_invocation = invocation

    params.update_defaults(_choose_defaults(command.config_vals))
    backends = {**command._backends, BACKEND: JsonFile}
    command._backends = {name: partial(LazyBackend, invocation.session, each) for name, each in backends.items()}
    if dodo_config is not None:
        # Under a loader of the user's, doit has applied DOIT_CONFIG and opened its state already. Both are done again.
        params.update_defaults(dodo_config)
        command.sel_tasks = args or params["default_tasks"]
        checker = type(command.dep_manager.checker)
        codec = command.get_codec_cls(params["codec_cls"])
        dep_manager = cmd_base.Dependency(command._backends[params["backend"]], params["dep_file"], checker, codec)
        command.dep_manager = doit.Globals.dep_manager = dep_manager

    doits_execute = command._execute
    # doit reads the signature of `_execute` to choose the options that it passes.
    command._execute = wraps(doits_execute)(lambda **options: invocation.execute(doits_execute, options))


def _choose_defaults(from_files: Mapping[str, Any]) -> dict[str, Any]:
    """Returns our defaults for the options of doit's that its configuration files leave open."""
    defaults = _default_config() | {"num_process": OUR_CHOICE}
    if "dep_file" not in from_files:
        defaults["backend"] = BACKEND
    defaults = {name: value for name, value in defaults.items() if name not in from_files}
    if tasks := from_files.get("default_tasks"):  # doit itself takes these only from DOIT_CONFIG
        defaults["default_tasks"] = tasks.replace(",", " ").split() if isinstance(tasks, str) else tasks
    return defaults


def _open_closed_streams() -> None:
    """Opens /dev/null for each closed standard stream. doit would crash, and the next file would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)
