"""Starts the launcher's programs. They stay in its process group, so a signal for the build reaches them."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

#: Python ignores these, and its children would inherit that.
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Finished(NamedTuple):
    #: Minus the signal's number, if a signal ended the program.
    code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    seconds: float = 0
    #: The most bytes that any of its processes held.
    memory: int = 0

    @property
    def messages(self) -> bytes:
        return self.stdout + self.stderr

    @property
    def was_killed(self) -> bool:
        """The kernel ends a process with SIGKILL when memory runs out. A shell or gcc may stand between."""
        return self.code in (-signal.SIGKILL, 128 + signal.SIGKILL) or b"Killed signal terminated" in self.stderr


def run_attached(words: Sequence[str], env: Mapping[str, str], streams: Sequence[int] = ()) -> Finished:
    """Runs a program with our own outputs, or else with the two open files in `streams`. words[0] is its path."""
    actions = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate(streams, start=1)]
    start = time.monotonic()
    pid = os.posix_spawn(words[0], list(words), env, file_actions=actions, setsigdef=IGNORED_BY_PYTHON)
    _, status, usage = os.wait4(pid, 0)
    return Finished(os.waitstatus_to_exitcode(status), b"", b"", time.monotonic() - start, usage.ru_maxrss * 1024)


def run_captured(words: Sequence[str], env: Mapping[str, str]) -> Finished:
    with open(os.memfd_create("stdout"), "rb") as stdout, open(os.memfd_create("stderr"), "rb") as stderr:
        finished = run_attached(words, env, [stdout.fileno(), stderr.fileno()])
        stdout.seek(0)
        stderr.seek(0)
        return finished._replace(stdout=stdout.read(), stderr=stderr.read())
