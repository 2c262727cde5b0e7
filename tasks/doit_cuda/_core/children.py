"""Sees to it that no process outlives doit, and that none but a watchdog inherits a lock."""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from . import locks, signals, watchdog

_PR_SET_PDEATHSIG = 1


class _Watchdogs:
    """Starts a watchdog for each set of locks that we hold.

    A watchdog shares those locks, so after a kill the next run waits until our children are gone.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._started: dict[tuple[locks.Lock, ...], subprocess.Popen[bytes]] = {}
        #: This is set while a fork makes a worker of `doit -P process`, and is the first thing that the worker runs.
        self.start_worker: Callable[[], None] | None = None

    def open_input(self) -> IO[bytes]:
        """Returns the input of a watchdog that has the locks which we hold now."""
        with self._mutex:
            held = tuple(locks.held)
            if held not in self._started or self._started[held].poll() is not None:
                self._started[held] = subprocess.Popen(
                    [sys.executable, "-I", "-S", watchdog.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    pass_fds=[lock.descriptor for lock in held],
                    start_new_session=True,
                )
            pipe = self._started[held].stdin
        assert pipe
        return pipe

    def dismiss(self) -> None:
        """Closes the input of each watchdog, and waits until it has ended what we left running."""
        with self._mutex:
            while self._started:
                _, started = self._started.popitem()
                started.communicate()

    def reset_after_fork(self) -> None:
        """Lets go of the parent's watchdogs and, unless the fork is a worker of doit's, of its locks."""
        self._mutex = threading.Lock()
        for started in self._started.values():
            assert started.stdin
            started.stdin.close()
            started.returncode = 0  # only the parent can wait for this process
        self._started.clear()
        start_worker, self.start_worker = self.start_worker, None
        if start_worker:
            start_worker()
        else:
            for lock in list(locks.held):
                lock.close_descriptor()


watchdogs = _Watchdogs()
atexit.register(watchdogs.dismiss)
os.register_at_fork(after_in_child=watchdogs.reset_after_fork)


@contextmanager
def forking_workers() -> Iterator[None]:
    """Makes the workers that are forked in the block die with us.

    A worker would otherwise wait for its next task for ever, and keep the project's lock.
    """
    import ctypes  # slow to load, and only workers need it

    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()  # we may be dead by the time that a worker starts

    def start_worker() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        # Once a worker has gone, its commands are no descendants of ours, and we cannot find them.
        signals.before_interrupt.append(lambda: end_descendants(since=0))

    watchdogs.start_worker = start_worker
    try:
        yield
    finally:
        watchdogs.start_worker = None


def read_boot_clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def end_descendants(since: float) -> None:
    """Ends what the user's own actions have started since a time on the boot clock, as doit would wait for them."""
    earliest = int(since * os.sysconf("SC_CLK_TCK"))
    processes = watchdog.list_processes(os.getsid(0))
    pending = [os.getpid()]
    while pending:
        parent = pending.pop()
        for pid, status in processes.items():
            if status.parent == parent and status.started >= earliest:
                pending.append(pid)
                with suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
