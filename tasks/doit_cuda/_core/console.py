"""The terminal. With format=json or csv, stdout carries the records and nothing else."""

from __future__ import annotations

import errno
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple, TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_NO_READER = (errno.EPIPE, errno.EBADF, errno.EIO, errno.ECONNRESET)
_lock = threading.RLock()


def redact(text: str) -> str:
    """Hide the user name and password of every URL; either of them may be a token."""
    return _CREDENTIALS.sub("***@", text) if "@" in text else text


class Stream:
    """A stream that may be closed, or lose its reader: `doit judge | head` still owes its exit code."""

    def __init__(self, file: TextIO | None) -> None:
        self.file = file
        #: Why text that someone was waiting for is lost, such as a full disk.
        self.error: OSError | None = None
        self.heading = ""

    def write(self, text: str) -> None:
        if self.file is None or getattr(self.file, "closed", False):
            return
        encoding = getattr(self.file, "encoding", None) or "utf-8"
        with _lock:
            try:
                self.file.write(text.encode(encoding, "backslashreplace").decode(encoding))
                self.file.flush()
            except OSError as error:
                self.error = None if error.errno in _NO_READER else error
                # Python flushes once more as it exits, and would make that failure the exit code.
                with suppress(OSError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), self.file.fileno())

    def __getattr__(self, name: str) -> Any:
        """A reporter of the user's may want more of a file."""
        return getattr(self.file, name)

    def flush(self) -> None:
        """Each write is flushed already."""

    def isatty(self) -> bool:
        return self.file is not None and not getattr(self.file, "closed", False) and self.file.isatty()

    def line(self, text: str) -> None:
        # Logs and node names are other people's text, and must not drive the terminal.
        erase = "\r\x1b[K" if self.isatty() else ""
        self.write(erase + _CONTROL.sub("?", redact(text)) + "\n")


class Console(NamedTuple):
    #: For people; it is stderr with format=json.
    text: Stream
    errors: Stream
    records: Stream
    progress: Stream

    @classmethod
    def standard(cls, *, json: bool = False) -> Console:
        """The streams as they are now. doit swaps sys.stdout while any thread runs a task of the user's."""
        out, errors = Stream(sys.stdout), Stream(sys.stderr)
        return cls(errors if json else out, errors, out, errors)


_current: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def using(console: Console) -> Iterator[None]:
    token = _current.set(console)
    try:
        yield
    finally:
        _current.reset(token)


def _console() -> Console:
    return _current.get() or Console.standard()


def say(text: str) -> None:
    _console().text.line(text)


def warn(text: str) -> None:
    _console().errors.line(text)


def emit(lines: str, heading: str = "") -> None:
    """Print JSON, or rows of CSV. Their `heading` comes once, however many tasks print such rows."""
    stream = _console().records
    with _lock:
        if heading and heading != stream.heading:
            stream.heading, lines = heading, f"{heading}\n{lines}"
        stream.write(lines + "\n")


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a line every ten seconds."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._start = self._shown = time.monotonic()
        self._stream = _console().progress
        self._live = self._stream.isatty()
        self.status = "running"

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._shown < (0.3 if self._live else 10):
            return
        self._shown = now
        text = f"   {self._label}: {self.status} ({now - self._start:.0f} s)"
        self._stream.write(f"\r\x1b[K{text[:79]}" if self._live else text + "\n")

    def close(self) -> None:
        if self._live and self._shown > self._start:
            self._stream.write("\r\x1b[K")
