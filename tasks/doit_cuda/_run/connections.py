"""Reaches nodes through ssh or Slurm. ClusterShell runs the connections, one for each node."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ClusterShell.Event import EventHandler
from ClusterShell.Task import task_self
from ClusterShell.Worker.Exec import ExecClient, ExecWorker
from ClusterShell.Worker.Ssh import WorkerSsh

from .._core import signals
from .launchers import slurm

_ANSWER_LIMIT = 24 << 20


class Answer(NamedTuple):
    stdout: bytes
    stderr: bytes
    code: int | None
    timed_out: bool


class _SrunClient(ExecClient):  # type: ignore[misc]
    def _build_cmd(self) -> tuple[list[str], None]:
        return self.worker.argv, None


class _Srun(ExecWorker):  # type: ignore[misc]
    SHELL_CLASS = _SrunClient
    argv: list[str]


class _Deadlines(EventHandler):  # type: ignore[misc]
    """ClusterShell's own time-outs would count the time for which we were suspended."""

    def __init__(self, seconds: float, tick: Callable[[], None]) -> None:
        self._seconds, self._tick = seconds, tick
        self._stopwatch = signals.Stopwatch()
        self.running: dict[Any, float] = {}

    def start(self, worker: Any) -> None:
        self.running[worker] = self._stopwatch.read() + self._seconds

    def ev_timer(self, timer: Any) -> None:
        signals.pause(0)
        self._tick()
        now = self._stopwatch.read()
        for worker in [worker for worker, deadline in self.running.items() if deadline < now]:
            del self.running[worker]
            worker.abort()


class _Visit(EventHandler):  # type: ignore[misc]
    def __init__(self, node: str, bundle: bytes, deadlines: _Deadlines, done: Callable[[str, Answer], None]) -> None:
        self._node, self._bundle, self._deadlines, self._done = node, bundle, deadlines, done
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}
        self._code: int | None = None

    def ev_pickup(self, worker: Any, node: str) -> None:
        self._deadlines.start(worker)

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if msg == b"doit-cuda: send" and self._bundle:
            worker.write(self._bundle)
            worker.set_write_eof()
            self._bundle = b""
        elif len(self._streams[sname]) < _ANSWER_LIMIT:
            self._streams[sname] += msg + b"\n"

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._code = rc

    def ev_close(self, worker: Any, timedout: bool) -> None:
        stdout, stderr = (bytes(self._streams.pop(name)) for name in ("stdout", "stderr"))
        overdue = self._deadlines.running.pop(worker, None) is None
        self._done(self._node, Answer(stdout, stderr, self._code, overdue))


def visit(
    nodes: Mapping[str, slurm.Node],
    via: str,
    bundle: bytes,
    arguments: list[str],
    *,
    fanout: int,
    timeout: float,
    done: Callable[[str, Answer], None],
    tick: Callable[[], None],
) -> None:
    """Run bootstrap.sh with `arguments` on each node, calling `done` as each answer arrives."""
    script = Path(__file__).with_name("bootstrap.sh").read_text()
    # On one line, as the user's login shell may be csh.
    script = "; ".join(line.strip() for line in script.splitlines() if line[0] != "#").replace("then;", "then")
    command = ["sh", "-c", script, "doit-cuda", *arguments]
    # The node stops its own benchmark first, so that its evidence still arrives.
    deadline = timeout + min(max(timeout, 8), 90)
    deadlines = _Deadlines(deadline, tick)
    task = task_self()
    task.set_default("stdout_msgtree", False)
    task.set_default("stderr_msgtree", False)
    task.set_info("fanout", fanout)
    task.set_info("connect_timeout", math.ceil(min(timeout, 20)))
    for node in nodes:
        shared = {"handler": _Visit(node, bundle, deadlines, done), "stderr": True, "command": shlex.join(command)}
        if via == "ssh":
            worker = WorkerSsh(node, **shared)
        else:
            worker = _Srun(node, **shared)
            worker.argv = [*slurm.srun(node, nodes[node], timeout, deadline), *command]
        task.schedule(worker)
    timer = task.timer(0.2, deadlines, interval=0.2, autoclose=True)
    try:
        task.run()
    except BaseException:
        with suppress(Exception):
            task.abort(kill=True)
        raise
    timer.invalidate()
    signals.pause(0)  # outside the main thread, ClusterShell ends its run on an interrupt and keeps that to itself
