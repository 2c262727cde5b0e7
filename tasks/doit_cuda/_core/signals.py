"""Being interrupted, and being suspended."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

#: Set by a signal, which only the main thread sees. The others meet it in `pause`.
stopping = threading.Event()
#: What this process does at the signal itself.
before_interrupt: list[Callable[[], None]] = []
# Whoever reads a stopwatch does so far more often than this, unless the process was suspended.
_LONGEST_GAP = 0.6


def _stop(number: int, frame: FrameType | None) -> None:
    if not stopping.is_set():
        stopping.set()
        for action in before_interrupt:
            action()
        raise KeyboardInterrupt(signal.Signals(number))


@contextmanager
def _repeating_lost_interrupts() -> Iterator[None]:
    """Python drops what is raised in a finalizer or a fork hook. We would go on, deaf to all later signals."""
    report, timers = sys.unraisablehook, []

    def hook(unraisable: sys.UnraisableHookArgs) -> None:
        match unraisable.exc_value:
            case KeyboardInterrupt(args=[signal.Signals() as number]):
                stopping.clear()
                # Later, as a signal sent from here would be dropped too.
                timers.append(threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), number)))
                timers[-1].start()
            case _:
                report(unraisable)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = report
        for timer in timers:
            timer.cancel()


@contextmanager
def as_interrupts() -> Iterator[None]:
    """Within the block, SIGTERM and SIGHUP act as Ctrl-C does, and only the first one counts."""
    stopping.clear()
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before[number] = signal.signal(number, _stop)
    try:
        with _repeating_lost_interrupts():
            yield
    finally:
        stopping.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


def pause(seconds: float) -> None:
    if stopping.wait(seconds):
        raise KeyboardInterrupt


class Stopwatch:
    """Leaves out the time for which we were suspended, by Ctrl-Z or a scheduler. Read it twice a second or more."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        now = time.monotonic()
        gap, self._last = now - self._last, now
        if gap < _LONGEST_GAP:
            self._seconds += gap
        else:  # still a little, so that a machine which is merely overloaded reaches its time-outs
            self._seconds += 0.05
        return self._seconds
