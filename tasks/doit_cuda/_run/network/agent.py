"""The connection to our program on one node, for as long as the test lasts. extension/src/network is the other side."""

import os
import re
import select
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._core import signals
from ..._core.process import Result
from ..connections import ANSWER_LIMIT, Answer

_PREFIX = "doit-cuda: "
_MILLISECONDS_PER_TICK = 250
_SECONDS_TO_END = 3
_RESULT = re.compile(r"result (?:ok (?P<rate>\d+\.\d+) ?(?P<interface>.*)|(?P<outcome>[a-z]+) (?P<cause>.*))")
_READY = re.compile(r"ready (\d{1,5}) ?(\S*)")
_GPU = re.compile(r"gpu ([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.\d) (.*)")
_VERSION = re.compile(r"version (\d{1,9})")


class Job(NamedTuple):
    """One node's part in a test. The fields are those of network.h, in their order."""

    kind: str
    token: str
    position: int
    nodes: int
    host: str
    port: int
    seconds: float
    gpu: int
    first_rank: int
    ranks: int
    bytes: int


class Report(NamedTuple):
    """What one node says of a test."""

    #: "ok", or a word of network.h's Failure.
    outcome: str
    cause: str = ""
    #: In GB/s.
    rate: float = 0
    interface: str = ""
    #: Some of NCCL's lines.
    log: Sequence[str] = ()


class _Gone(Exception):
    """The program has ended, or does not answer."""


class Agent:
    """One thread at a time talks to an agent, but any may call `show_life`."""

    def __init__(self, node: str) -> None:
        self.node = node
        #: Where the other nodes reach the program. With ssh, a node's name may start with a user's.
        self.host, self.port = node.rpartition("@")[2], 0
        #: The address and the model of each GPU that the program sees.
        self.gpus: list[tuple[str, str]] = []
        self.nccl_version = 0
        #: Why the program can test nothing, though it has started.
        self.obstacle = ""
        self.is_ready = False
        #: What the node printed before the program's first line, and from there on.
        self.preamble, self.transcript = bytearray(), bytearray()
        #: Set once the connection has ended.
        self.answer: Answer | None = None
        self._unread, self._is_connected = bytearray(), False

    def start(self, command: Sequence[str], bundle: bytes, seconds: float) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._stopwatch, self._seconds, self._is_connected = signals.Stopwatch(), seconds, True
        with suppress(_Gone):
            while not self.port:
                self._take_greeting(self._read_message(), bundle)
            self.is_ready = not self.obstacle

    def _take_greeting(self, message: str, bundle: bytes) -> None:
        if message == "send":
            self._write(bundle)
        elif found := _GPU.fullmatch(message):
            self.gpus.append((found[1], found[2]))
        elif found := _VERSION.fullmatch(message):
            self.nccl_version = int(found[1])
        elif found := _RESULT.fullmatch(message):
            self.obstacle = found["cause"]
        elif found := _READY.fullmatch(message):
            self.port, self.host = int(found[1]), found[2] or self.host

    def begin(self, job: Job, title: str, stopwatch: signals.Stopwatch) -> None:
        """The program stops a test whose time is up, so only a program that hangs itself is later than that."""
        self.transcript += f"# {title}\n".encode()
        self._stopwatch, self._seconds = stopwatch, job.seconds + min(job.seconds, 10)
        with suppress(_Gone):
            self._write(" ".join(map(str, job)).encode() + b"\n")

    def finish(self) -> Report | None:
        """Returns None if the node is lost."""
        log: list[str] = []
        with suppress(_Gone):
            while self.is_ready:
                message = self._read_message()
                if found := _RESULT.fullmatch(message):
                    if found["rate"]:
                        return Report("ok", "", float(found["rate"]), found["interface"], log)
                    return Report(found["outcome"], found["cause"], log=log)
                log.append(message.removeprefix("log "))
        return None

    def show_life(self) -> None:
        """The program ends if it hears nothing for long."""
        with suppress(OSError, ValueError):
            if self.is_ready:
                os.write(self._input.fileno(), b"\n")

    def hang_up(self) -> None:
        """The program ends with its input, and takes its test along."""
        self.is_ready = False
        if self._is_connected:
            self._input.close()

    def close(self, *, timed_out: bool = False) -> None:
        self.hang_up()
        if not self._is_connected:
            return
        self._is_connected = False
        for stop in (self._process.terminate, self._process.kill):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.1 if timed_out else _SECONDS_TO_END)
            stop()
        self._output.close()
        with self._errors:
            self._errors.seek(0)
            errors = self._errors.read(1 << 20)
        self.answer = Answer(Result(self._process.wait(), bytes(self.preamble), errors), timed_out)

    def _give_up(self, *, timed_out: bool) -> _Gone:
        self.close(timed_out=timed_out)
        return _Gone()

    def _wait(self, descriptor: int, event: int) -> None:
        poller = select.poll()
        poller.register(descriptor, event)
        while not poller.poll(_MILLISECONDS_PER_TICK):
            signals.pause(0)
            if self._stopwatch.read() > self._seconds:
                raise self._give_up(timed_out=True)

    def _write(self, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            self._wait(self._input.fileno(), select.POLLOUT)
            try:
                rest = rest[os.write(self._input.fileno(), rest) :]
            except BrokenPipeError:
                raise self._give_up(timed_out=False) from None

    def _read_message(self) -> str:
        """Returns the next line that is for us, without its prefix. A login may print others."""
        while True:
            while (end := self._unread.find(b"\n")) < 0:
                self._read_more()
            line = bytes(self._unread[: end + 1])
            del self._unread[: end + 1]
            kept = self.transcript if self.port else self.preamble
            kept += line
            if line.startswith(_PREFIX.encode()):
                return line.decode(errors="replace").removeprefix(_PREFIX).strip()

    def _read_more(self) -> None:
        self._wait(self._output.fileno(), select.POLLIN)
        block = os.read(self._output.fileno(), 1 << 16)
        self._unread += block
        if not block or len(self._unread) + len(self.preamble) + len(self.transcript) > ANSWER_LIMIT:
            raise self._give_up(timed_out=False)
