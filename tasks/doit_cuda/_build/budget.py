"""One budget of jobs for all the recipes that build at once: a jobserver that Ninja draws from."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from .. import _signals
from .._project import Project


class Budget:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._lock = threading.Lock()
        self._owner = os.getpid()
        self._pipe = -1
        self._sharing = 0
        self._taken_whole = False
        self.fifo = project.work / ".jobs"

    @cached_property
    def jobs(self) -> int:
        from .._machine.cpus import default_jobs

        return self._project.settings.jobs or default_jobs()

    def _take_token(self) -> bool:
        """The pipe exists only while it is in use: a named pipe trips up whoever copies the project."""
        if not self._sharing:
            self.fifo.unlink(missing_ok=True)
            os.mkfifo(self.fifo)
            self._pipe = os.open(self.fifo, os.O_RDWR | os.O_NONBLOCK)
            os.write(self._pipe, b"+" * min(self.jobs, 4096))
        try:
            return bool(os.read(self._pipe, 1))
        except BlockingIOError:
            return False

    @contextmanager
    def claim(self, *, share: bool) -> Iterator[bool]:
        """Wait for one job, or for all of them. Yields whether more can be drawn from `fifo`."""
        share &= os.getpid() == self._owner  # the children of `doit -P process` cannot see each other's pipes
        while True:
            with self._lock:
                try:
                    if share and not self._taken_whole and self._take_token():
                        self._sharing += 1
                        break
                except OSError:  # some file systems have no named pipes
                    share = False
                if not (share or self._sharing or self._taken_whole):
                    self._taken_whole = True
                    break
            _signals.pause(0.01)
        try:
            yield share
        finally:
            with self._lock:
                self._taken_whole = False
                if share:
                    self._sharing -= 1
                    os.write(self._pipe, b"+")
                    if not self._sharing:
                        os.close(self._pipe)
                        self.fifo.unlink(missing_ok=True)
