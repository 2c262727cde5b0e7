"""One budget for all the recipes that build at once: a jobserver for their jobs, and a queue for nvcc's phases."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from .._core import signals
from .._project.project import Project
from .._toolchain.cpus import default_jobs, find_free_memory

_MOST_JOBS = 4096  # what a pipe is sure to hold
_SHARE_OF_MEMORY = 0.9  # the rest is for the launchers, and for phases that have grown


class Budget:
    """A pipe with a token for each job. Open it before doit starts its workers, so that they all share it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._ends: tuple[int, ...] = ()
        #: A name by which Ninja can open the pipe.
        self.fifo = ""
        #: A name by which a launcher can open the queue, which is described in _nvcc/phase_queue.py.
        self.queue = ""

    @cached_property
    def jobs(self) -> int:
        return min(self._project.settings.jobs or default_jobs(), _MOST_JOBS)

    @cached_property
    def memory(self) -> int:
        return int(find_free_memory() * _SHARE_OF_MEMORY)

    def open(self) -> None:
        self._ends = reading, writing, queue = (*os.pipe(), os.memfd_create("queue"))
        os.set_blocking(reading, False)
        os.write(writing, b"+" * self.jobs)
        self.fifo = f"/proc/{os.getpid()}/fd/{reading}"
        self.queue = f"/proc/{os.getpid()}/fd/{queue}"

    def close(self) -> None:
        for end in self._ends:
            os.close(end)
        self._ends = ()

    @contextmanager
    def claim(self, *, most: int = 1) -> Iterator[int]:
        """Wait for a job, and take as many more as are free, up to `most`. Yields their number."""
        reading, writing, _ = self._ends
        tokens = b""
        while not tokens:
            with suppress(BlockingIOError):
                tokens = os.read(reading, most)
            signals.pause(0 if tokens else 0.01)
        try:
            yield len(tokens)
        finally:
            os.write(writing, tokens)
