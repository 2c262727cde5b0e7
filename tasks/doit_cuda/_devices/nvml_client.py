"""Asks NVML through a process of its own, and keeps what went wrong, so that no hang or error is taken for health."""

import atexit
import json
import os
import select
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .._core import cuda_driver, signals

#: In seconds. To start NVML also starts each GPU that is not in persistence mode.
PATIENCE, PATIENCE_TO_START = 20, 60
# From nvml.h
NO_PERMISSION, _TIMEOUT = 4, 10
# These say that this machine, this driver or this user has no such thing to ask for.
_NOT_AVAILABLE = {1, 2, 3, NO_PERMISSION, 6, 7, 9, 12, 13, 21, 25, 26}
_ERROR_NAMES = {
    _TIMEOUT: "Timeout",
    14: "Corrupted infoROM",
    15: "GPU is lost",
    16: "GPU requires reset",
    17: "GPU access blocked by the operating system",
    18: "Driver/library version mismatch",
    999: "Unknown Error",
}


class _Connection:
    def __init__(self) -> None:
        #: The call that got no answer. No call is made after that one.
        self.hang = ""
        #: The functions that gave each error, since `take_errors`.
        self.errors: dict[int, set[str]] = {}
        self._lock = threading.Lock()
        spec = find_spec("pynvml")
        folder = Path(spec.origin or "").parent if spec else ""
        self._server = subprocess.Popen(
            [sys.executable, "-S", Path(__file__).with_name("nvml_server.py"), folder, str(2 * PATIENCE_TO_START)],
            env=cuda_driver.run_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(self._server.kill)
        self._is_starting = True
        self._send("Init", ())

    def _send(self, function: str, arguments: tuple[object, ...]) -> None:
        assert self._server.stdin
        with suppress(BrokenPipeError):  # the answer will be missing
            os.write(self._server.stdin.fileno(), f"{json.dumps([function, arguments], default=vars)}\n".encode())

    def _receive(self, function: str) -> tuple[Any, int]:
        assert self._server.stdout
        patience, stopwatch = PATIENCE_TO_START if function == "Init" else PATIENCE, signals.Stopwatch()
        self.hang = f"nvml{function} did not return within {patience} s"
        while stopwatch.read() < patience and not signals.stopping.is_set():
            if select.select([self._server.stdout], [], [], 0.1)[0]:
                line = self._server.stdout.readline()
                if not line.endswith(b"\n"):
                    self.hang = f"nvml{function} crashed"
                    break
                self.hang = ""
                answer, code = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
                return answer, code
        self._server.kill()
        return None, _TIMEOUT

    def call(self, function: str, arguments: tuple[object, ...]) -> tuple[Any, int]:
        with self._lock:
            if self._is_starting:
                self._is_starting = False
                self._receive("Init")
            if self.hang:
                return None, _TIMEOUT
            self._send(function, arguments)
            return self._receive(function)


@cache
def _connect(pid: int) -> _Connection:
    """A forked worker needs a connection of its own."""
    return _Connection()


def start_early() -> None:
    """Starting NVML takes as long as finding that a build is up to date, and can happen meanwhile."""
    _connect(os.getpid())


def struct(name: str) -> object:
    """An argument for a struct of nvidia-ml-py's, which the call fills in, and which is then its answer."""
    return {"struct": name}


def words(*values: int) -> object:
    """The same for a struct that we lay out ourselves, as a list of 32-bit words."""
    return {"words": values}


def answer_or_error(function: str, *arguments: object) -> tuple[Any, int]:
    """With NVML's code for the error, or 0. The caller deals with that, or passes it to `note_error`."""
    return _connect(os.getpid()).call(function, arguments)


def note_error(function: str, code: int) -> None:
    if code and code not in _NOT_AVAILABLE and not find_hang():
        _connect(os.getpid()).errors.setdefault(code, set()).add(f"nvml{function}")


def ask(function: str, *arguments: object) -> Any:
    """Returns None if there is no answer."""
    answer, code = answer_or_error(function, *arguments)
    note_error(function, code)
    return answer


def ask_text(function: str, *arguments: object) -> str:
    return str(ask(function, *arguments) or "")


def find_hang() -> str:
    return _connect(os.getpid()).hang


def take_errors() -> list[str]:
    """Describes the errors since the last call."""
    connection = _connect(os.getpid())
    errors, connection.errors = connection.errors, {}
    return [f"`{_ERROR_NAMES.get(code, f'error {code}')}` for {min(names)}" for code, names in sorted(errors.items())]
