"""Runs a command line for each node, many at a time. ClusterShell runs the processes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ClusterShell.Event import EventHandler
from ClusterShell.Task import task_self
from ClusterShell.Worker.Exec import ExecClient, ExecWorker

from .._core import signals
from .._core.process import Result

ANSWER_LIMIT = 24 << 20


class Answer(NamedTuple):
    result: Result
    timed_out: bool


class _Client(ExecClient):  # type: ignore[misc]
    def _build_cmd(self) -> tuple[list[str], None]:
        return self.worker.argv, None


class _Worker(ExecWorker):  # type: ignore[misc]
    """Takes an argument list, where ClusterShell's own worker takes a line for a shell."""

    SHELL_CLASS = _Client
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


class _Connection(EventHandler):  # type: ignore[misc]
    def __init__(self, node: str, bundle: bytes, deadlines: _Deadlines, done: Callable[[str, Answer], None]) -> None:
        self._node, self._bundle, self._deadlines, self._done = node, bundle, deadlines, done
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}
        self._code = 0

    def ev_pickup(self, worker: Any, node: str) -> None:
        self._deadlines.start(worker)

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if msg == b"doit-cuda: send" and self._bundle:
            worker.write(self._bundle)
            worker.set_write_eof()
            self._bundle = b""
        elif len(self._streams[sname]) < ANSWER_LIMIT:
            self._streams[sname] += msg + b"\n"

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._code = rc

    def ev_close(self, worker: Any, timedout: bool) -> None:
        stdout, stderr = (bytes(self._streams.pop(name)) for name in ("stdout", "stderr"))
        overdue = self._deadlines.running.pop(worker, None) is None
        self._done(self._node, Answer(Result(self._code, stdout, stderr), overdue))


def run_all(
    commands: Mapping[str, list[str]],
    bundle: bytes,
    *,
    fanout: int,
    deadline: float,
    done: Callable[[str, Answer], None],
    tick: Callable[[], None],
) -> None:
    """Sends `bundle` to each node that asks for it, and calls `done` as each answer arrives."""
    deadlines = _Deadlines(deadline, tick)
    task = task_self()
    task.set_default("stdout_msgtree", False)
    task.set_default("stderr_msgtree", False)
    task.set_info("fanout", fanout)
    for node, argv in commands.items():
        worker = _Worker(node, handler=_Connection(node, bundle, deadlines, done), stderr=True, command=argv[0])
        worker.argv = argv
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
