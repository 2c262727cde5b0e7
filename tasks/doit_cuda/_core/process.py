"""The one place that starts processes: an argument list, a timeout, and nothing left running."""

from __future__ import annotations

import os
import select
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from . import children, console, signals, watchdog

Command = Sequence[str | Path]

# The child signs in with the watchdog itself, so there is no moment in which a kill could orphan it.
_SIGN_IN = ["/bin/sh", "-c", 'echo "+$$" >&0 && exec "$@" </dev/null', "doit-cuda"]


class Cut(Enum):
    """Why we ended a process."""

    TIMEOUT = "no answer in time"
    FLOOD = "too much output"


class Result(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    cut: Cut | None = None

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout)

    @property
    def ending(self) -> str:
        return self.cut.value if self.cut else f"exit code {self.code}"

    @property
    def complaint(self) -> str:
        lines = (self.stderr or self.stdout).decode(errors="replace").strip().splitlines()
        return lines[-1][:300] if lines else self.ending


def stream(
    command: Command,
    take: Callable[[bool, bytes], bool],
    cwd: Path | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    progress: console.Progress | None,
) -> tuple[int, Cut | None]:
    """Hand each block of output to `take(is_stderr, block)`, which returns False to end the process."""
    signals.pause(0)
    watchdog_input = children.watchdogs.pipe()
    stopwatch = signals.Stopwatch()
    child = subprocess.Popen(
        [*_SIGN_IN, *map(str, command)],
        cwd=cwd,
        env=env,
        stdin=watchdog_input,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert child.stdout and child.stderr
    pipes = {child.stdout.fileno(): False, child.stderr.fileno(): True}
    cut = None
    try:
        while not cut:
            signals.pause(0)
            ended = child.poll() is not None
            ready = select.select(list(pipes), [], [], 0 if ended else 0.05 if pipes else 0.0005)[0]
            for pipe in ready:
                block = os.read(pipe, 1 << 16)
                if not block:
                    del pipes[pipe]
                elif not take(pipes[pipe], block):
                    cut = Cut.FLOOD
            if ended and not ready:
                break
            if timeout and stopwatch.read() > timeout:
                cut = Cut.TIMEOUT
            if progress:
                progress.tick()
    finally:
        if pipes or child.poll() is None:  # also what it left in the background
            watchdog.end(child.pid, grace=1)
        with suppress(OSError, ValueError):  # dismissed already
            watchdog_input.write(b"-%d\n" % child.pid)
        child.stdout.close()
        child.stderr.close()
        if progress:
            progress.close()
    code = child.poll()
    return -9 if code is None else code, cut


def capture(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = 60,
    limit: int = 1 << 30,
    label: str = "",
) -> Result:
    """Run a command for its output. It is ended if it prints more than `limit` bytes."""
    output = (bytearray(), bytearray())

    def take(is_stderr: bool, block: bytes) -> bool:
        output[is_stderr].extend(block)
        return len(output[is_stderr]) <= limit

    code, cut = stream(command, take, cwd, env, timeout, console.Progress(label) if label else None)
    return Result(code, bytes(output[0]), bytes(output[1]), cut)


def shown(command: Command) -> str:
    return console.redact(shlex.join(map(str, command)))
