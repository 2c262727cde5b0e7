"""Our program on one node, for as long as the test lasts. extension/src/network is the other side."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import signals
from ..connections import Answer, Connection, Ended

_PREFIX = "doit-cuda: "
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
        self._connection: Connection | None = None

    def start(self, command: Sequence[str], bundle: bytes, seconds: float) -> None:
        self._connection = Connection(command, bundle, seconds)
        while not self.port and (message := self._read_message()) is not None:
            self._take_greeting(message)
        self.is_ready = bool(self.port) and not self.obstacle

    def _take_greeting(self, message: str) -> None:
        if found := _GPU.fullmatch(message):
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
        if not self._connection:
            return
        self._connection.set_deadline(stopwatch, job.seconds + min(job.seconds, 10))
        try:
            self._connection.write(" ".join(map(str, job)).encode() + b"\n")
        except Ended:
            self.close()

    def finish(self) -> Report | None:
        """Returns None if the node is lost."""
        log: list[str] = []
        while self.is_ready and (message := self._read_message()) is not None:
            if found := _RESULT.fullmatch(message):
                if found["rate"]:
                    return Report("ok", "", float(found["rate"]), found["interface"], log)
                return Report(found["outcome"], found["cause"], log=log)
            log.append(message.removeprefix("log "))
        return None

    def show_life(self) -> None:
        """The program ends if it hears nothing for long."""
        if self.is_ready and (connection := self._connection):
            connection.show_life()

    def hang_up(self) -> None:
        """The program ends with its input, and takes its test along."""
        self.is_ready = False
        if self._connection:
            self._connection.hang_up()

    def close(self) -> None:
        connection, self._connection, self.is_ready = self._connection, None, False
        if connection:
            self.answer = connection.close(bytes(self.preamble))

    def _read_message(self) -> str | None:
        """Returns the next line that is for us, without its prefix, or None if the node is lost."""
        kept = self.transcript if self.port else self.preamble
        try:
            while self._connection:
                line = self._connection.read_line()
                kept += line
                if line.startswith(_PREFIX.encode()):  # a login may print other lines
                    return line.decode(errors="replace").removeprefix(_PREFIX).strip()
        except Ended:
            self.close()
        return None
