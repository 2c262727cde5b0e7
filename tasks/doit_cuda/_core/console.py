"""The terminal. With format=json or csv, stdout carries the records and nothing else."""

import errno
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any, AnyStr, NamedTuple, TextIO

from .credentials import redact

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NO_READER = (errno.EPIPE, errno.EBADF, errno.EIO, errno.ECONNRESET)
_ERASE_LINE = "\r\x1b[K"
_lock = threading.RLock()


class Stream:
    """A stream that may be closed or lose its reader. `doit judge | head` must still give the right exit code."""

    def __init__(self, file: TextIO | None) -> None:
        self.file = file
        #: The error, such as a full disk, that lost text which a reader was waiting for.
        self.error: OSError | None = None
        #: The CSV heading that was written last.
        self.heading = ""

    def _file_if_open(self) -> TextIO | None:
        return None if getattr(self.file, "closed", False) else self.file

    def write(self, text: str) -> None:
        encoding = getattr(self.file, "encoding", None) or "utf-8"
        self._write(self._file_if_open(), text.encode(encoding, "backslashreplace").decode(encoding))

    def write_bytes(self, content: bytes) -> None:
        """Writes them as they are, whatever the locale, unless the stream takes only text."""
        if buffer := getattr(self._file_if_open(), "buffer", None):
            self._write(buffer, content)
        else:
            self.write(content.decode(errors="replace"))

    def _write(self, file: IO[AnyStr] | None, content: AnyStr) -> None:
        if file is None:
            return
        with _lock:
            try:
                file.write(content)
                file.flush()
            except OSError as error:
                self.error = None if error.errno in _NO_READER else error
                # Python flushes once more as it exits, and would make that failure the exit code.
                with suppress(OSError), open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), file.fileno())

    def __getattr__(self, name: str) -> Any:
        """Gives the rest of the file's attributes, which a reporter of the user's may want."""
        return getattr(self.file, name)

    def flush(self) -> None:
        """Does nothing, as each write is flushed already."""

    def isatty(self) -> bool:
        file = self._file_if_open()
        return file is not None and file.isatty()

    def write_line(self, text: str) -> None:
        # Logs and node names are other people's text, and must not drive the terminal.
        erase = _ERASE_LINE if self.isatty() else ""
        self.write(erase + _CONTROL.sub("?", redact(text)) + "\n")


class Console(NamedTuple):
    #: Text for people goes here, which is stderr when stdout is for a program to read.
    text: Stream
    errors: Stream
    #: JSON, CSV and other output for programs goes here.
    records: Stream
    progress: Stream
    #: The output of the build's tools is shown as it comes.
    is_verbose: bool = False


def open_console(*, text_to_stderr: bool = False) -> Console:
    """Binds the streams as they are now, because doit swaps sys.stdout while any thread runs a task of the user's."""
    stdout, stderr = Stream(sys.stdout), Stream(sys.stderr)
    return Console(text=stderr if text_to_stderr else stdout, errors=stderr, records=stdout, progress=stderr)


_current: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def using(console: Console) -> Iterator[None]:
    """Sends what this thread says in the block to `console`."""
    token = _current.set(console)
    try:
        yield
    finally:
        _current.reset(token)


def _console() -> Console:
    return _current.get() or open_console()


def is_verbose() -> bool:
    return _console().is_verbose


def say(text: str) -> None:
    _console().text.write_line(text)


def warn(text: str) -> None:
    _console().errors.write_line(text)


def emit(lines: str, heading: str = "") -> None:
    """Prints JSON, or rows of CSV. The rows' `heading` is printed once, however many tasks print such rows."""
    stream = _console().records
    with _lock:
        if heading and heading != stream.heading:
            stream.heading = heading
            stream.write(heading + "\n")
        stream.write(lines + "\n")


class Progress:
    """Shows a line that is rewritten on a terminal. Elsewhere, it prints a new line every ten seconds."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._start = self._last_shown = time.monotonic()
        self._stream = _console().progress
        self._is_terminal = self._stream.isatty()
        self.status = "running"

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._last_shown < (0.3 if self._is_terminal else 10):
            return
        self._last_shown = now
        text = f"   {self._label}: {self.status} ({now - self._start:.0f} s)"
        self._stream.write(_ERASE_LINE + text[:79] if self._is_terminal else text + "\n")

    def close(self) -> None:
        if self._is_terminal and self._last_shown > self._start:
            self._stream.write(_ERASE_LINE)
