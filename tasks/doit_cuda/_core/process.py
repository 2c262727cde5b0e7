"""The one place that starts processes. Each runs without a shell's parsing, and leaves nothing running behind."""

import os
import select
import shlex
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from . import children, console, signals, watchdog
from .credentials import redact

Command = Sequence[str | Path]

# The child registers with the watchdog itself, so there is no moment in which a kill could orphan it.
_REGISTER_AND_EXEC = ["/bin/sh", "-c", 'echo "+$$" >&0 && exec "$@" </dev/null', "doit-cuda"]


class Cut(Enum):
    """The reason for which we ended a process."""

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
        """Says how the process ended."""
        return self.cut.value if self.cut else f"exit code {self.code}"

    @property
    def complaint(self) -> str:
        """Returns the last line that the process printed, or else how it ended."""
        lines = (self.stderr or self.stdout).decode(errors="replace").strip().splitlines()
        return lines[-1][:300] if lines else self.ending


def untranslated(env: Mapping[str, str]) -> dict[str, str]:
    """LANGUAGE outranks even LC_ALL for messages, and leaves the character set as it is."""
    return {**env, "LANGUAGE": "C"}


def stream(
    command: Command,
    take: Callable[[bool, bytes], bool],
    cwd: Path | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    progress: console.Progress | None,
) -> tuple[int, Cut | None]:
    """Runs a command, and returns its exit code and the reason if we ended it.

    With no `env`, it gets our own, and writes its messages in English, in which we know them.
    Each block of output goes to `take(is_stderr, block)`, which returns False to end the process.
    """
    signals.pause(0)
    watchdog_input = children.watchdogs.open_input()
    stopwatch = signals.Stopwatch()
    child = subprocess.Popen(
        [*_REGISTER_AND_EXEC, *map(str, command)],
        cwd=cwd,
        env=untranslated(os.environ) if env is None else env,
        stdin=watchdog_input,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert child.stdout and child.stderr
    open_pipes = [child.stdout, child.stderr]
    cut = None
    try:
        while not cut:
            signals.pause(0)
            has_ended = child.poll() is not None
            # A process that has closed both pipes is about to end, so the wait for that is short.
            wait = 0.05 if open_pipes else 0.0005
            ready, _, _ = select.select(open_pipes, [], [], 0 if has_ended else wait)
            for pipe in ready:
                block = os.read(pipe.fileno(), 1 << 16)
                if not block:
                    open_pipes.remove(pipe)
                elif not take(pipe is child.stderr, block):
                    cut = Cut.FLOOD
            if has_ended and not ready:
                break
            if timeout and stopwatch.read() > timeout:
                cut = Cut.TIMEOUT
            if progress:
                progress.tick()
    finally:
        if open_pipes or child.poll() is None:  # a process in the background may hold a pipe open
            watchdog.end_session(child.pid, grace=1)
        with suppress(OSError, ValueError):  # the watchdog may have been dismissed already
            watchdog_input.write(b"-%d\n" % child.pid)
        child.stdout.close()
        child.stderr.close()
        if progress:
            progress.close()
    code = child.poll()
    if code is None:  # the process is stuck in the kernel, and outlived SIGKILL
        return -signal.SIGKILL.value, cut
    return code, cut


def capture(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = 60,
    limit: int = 1 << 30,
    label: str = "",
) -> Result:
    """Runs a command for its output, and ends the command if it prints more than `limit` bytes on a stream.

    With a `label`, a line of progress is shown meanwhile.
    """
    stdout, stderr = bytearray(), bytearray()

    def take(is_stderr: bool, block: bytes) -> bool:
        output = stderr if is_stderr else stdout
        output.extend(block)
        return len(output) <= limit

    code, cut = stream(command, take, cwd, env, timeout, console.Progress(label) if label else None)
    return Result(code, bytes(stdout), bytes(stderr), cut)


def shown(command: Command) -> str:
    """Returns the command as it would be typed, with passwords hidden."""
    return redact(shlex.join(map(str, command)))
