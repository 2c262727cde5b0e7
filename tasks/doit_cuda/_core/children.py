"""Sees to it that no process outlives doit, and that none but a watchdog inherits a lock."""

from __future__ import annotations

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
    """A watchdog shares our locks, so after a kill the next run waits until our children are gone."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._started: dict[tuple[locks.Lock, ...], subprocess.Popen[bytes]] = {}
        #: While forks are the workers of `doit -P process`, what each does first.
        self.start_worker: Callable[[], None] | None = None

    def pipe(self) -> IO[bytes]:
        """The input of a watchdog that has the locks which we hold now."""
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
        with self._mutex:
            while self._started:
                self._started.popitem()[1].communicate()

    def after_fork(self) -> None:
        self._mutex = threading.Lock()
        for started in self._started.values():
            assert started.stdin
            started.stdin.close()
            started.returncode = 0  # the parent's to wait for
        self._started.clear()
        if start_worker := self.start_worker:
            self.start_worker = None
            start_worker()
        else:
            for lock in list(locks.held):
                lock.disown()


watchdogs = _Watchdogs()
atexit.register(watchdogs.dismiss)
os.register_at_fork(after_in_child=watchdogs.after_fork)


@contextmanager
def forking_workers() -> Iterator[None]:
    """Workers die with us. Else one would wait for its next task for ever, with the project's lock in hand."""
    import ctypes  # slow to load, and only workers need it

    # Taken before the fork, as we may be dead by the time that a worker starts.
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def start_worker() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        # Once a worker has gone, its commands are no descendants of ours, and we cannot find them.
        signals.before_interrupt.append(lambda: end_commands(since=0))

    watchdogs.start_worker = start_worker
    try:
        yield
    finally:
        watchdogs.start_worker = None


def boot_clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def end_commands(since: float) -> None:
    """End what the user's own actions have started since that time on the boot clock. doit would wait for them."""
    earliest = int(since * os.sysconf("SC_CLK_TCK"))
    parents = {}
    for pid in watchdog.members(os.getsid(0)):
        with suppress(OSError):
            status = watchdog.Status(pid)
            if status.started >= earliest:
                parents[pid] = status.parent
    pending = [os.getpid()]
    while pending:
        ancestor = pending.pop()
        for pid in [pid for pid, parent in parents.items() if parent == ancestor]:
            pending.append(pid)
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
