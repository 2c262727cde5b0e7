"""Talks to a command on each node, line by line, through the command line that a launcher gives."""

import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

from .._core import console, signals
from .._core.process import Result

T = TypeVar("T")
_BYTES_OF_AN_ANSWER = 24 << 20
_SECONDS_PER_TICK = 0.25
_SECONDS_TO_END = 3
# From bootstrap.sh
_ASKS_FOR_BUNDLE = b"doit-cuda: send\n"


class Answer(NamedTuple):
    result: Result
    timed_out: bool


class Ended(Exception):
    """The command has ended, or has not answered in time."""


class Connection:
    """One thread at a time uses a connection, but any thread may call `show_life`."""

    def __init__(self, command: Sequence[str], bundle: bytes, seconds: float) -> None:
        """The node gets `bundle` if it asks, and has so many `seconds` to answer."""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._bundle, self._unread, self._bytes_read = bundle, bytearray(), 0
        self._stopwatch, self._seconds, self._timed_out = signals.Stopwatch(), seconds, False

    def set_deadline(self, stopwatch: signals.Stopwatch, seconds: float) -> None:
        self._stopwatch, self._seconds = stopwatch, seconds

    def read_line(self) -> bytes:
        while True:
            while (end := self._unread.find(b"\n")) < 0:
                self._read_more()
            line = bytes(self._unread[: end + 1])
            del self._unread[: end + 1]
            if line != _ASKS_FOR_BUNDLE or not self._bundle:
                return line
            with suppress(Ended):  # what the node says next tells why it took no bundle
                self.write(self._bundle)
            self._bundle = b""

    def _read_more(self) -> None:
        self._wait_for(self._output.fileno(), select.POLLIN)
        block = os.read(self._output.fileno(), 1 << 16)
        if not (block or self._unread):
            raise Ended
        self._unread += block or b"\n"
        self._bytes_read += len(block)

    def write(self, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            self._wait_for(self._input.fileno(), select.POLLOUT)
            try:
                rest = rest[os.write(self._input.fileno(), rest) :]
            except BrokenPipeError:
                raise Ended from None

    def _wait_for(self, descriptor: int, event: int) -> None:
        poller = select.poll()
        poller.register(descriptor, event)
        while True:
            signals.pause(0)
            if self._bytes_read + os.fstat(self._errors.fileno()).st_size > _BYTES_OF_AN_ANSWER:
                raise Ended
            # What has arrived is still read, as the caller may have been waiting for another node.
            is_late = self._stopwatch.read() > self._seconds
            if poller.poll(0 if is_late else 1000 * _SECONDS_PER_TICK):
                return
            if is_late:
                self._timed_out = True
                raise Ended

    def show_life(self) -> None:
        with suppress(OSError, ValueError):
            os.write(self._input.fileno(), b"\n")

    def hang_up(self) -> None:
        self._input.close()

    def close(self, stdout: bytes) -> Answer:
        """Ends the command. `stdout` is what the caller has kept of its output."""
        self.hang_up()
        is_urgent = self._timed_out or signals.stopping.is_set()
        for number in (signal.SIGTERM, signal.SIGKILL):
            try:
                self._process.wait(0.1 if is_urgent else _SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                os.killpg(self._process.pid, number)
        self._output.close()
        with self._errors:
            self._errors.seek(0)
            stderr = self._errors.read(1 << 20)
        return Answer(Result(self._process.wait(), stdout, stderr), self._timed_out)


def run_to_end(command: Sequence[str], bundle: bytes, seconds: float) -> Answer:
    connection, stdout = Connection(command, bundle, seconds), bytearray()
    try:
        with suppress(Ended):
            while True:
                stdout += connection.read_line()
    finally:
        answer = connection.close(bytes(stdout))
    return answer


def run_at_once(
    tasks: Sequence[Callable[[], T]],
    *,
    most: int,
    label: str,
    status: str,
    done: Callable[[T], None] = lambda result: None,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Runs each task in a thread. In the caller's thread, `done` gets each result, and `tick` is called often.

    The line of progress shows `label` and `status`, in which {} stands for a count such as 3/8.
    """
    finished: SimpleQueue[Future[T]] = SimpleQueue()
    pool, progress, count = ThreadPoolExecutor(max(most, 1)), console.Progress(label), 0
    try:
        for task in tasks:
            pool.submit(task).add_done_callback(finished.put)
        while count < len(tasks):
            signals.pause(0)
            progress.status = status.format(f"{count}/{len(tasks)}")
            progress.tick()
            tick()
            with suppress(Empty):
                done(finished.get(timeout=_SECONDS_PER_TICK).result())
                count += 1
    finally:
        pool.shutdown(cancel_futures=True)
        progress.close()
