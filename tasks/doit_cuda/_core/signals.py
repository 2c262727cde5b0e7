"""Handles the signals that interrupt a run, and measures time in a run that may be suspended."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

#: A signal sets this event. Only the main thread sees the signal, so the other threads learn of it in `pause`.
stopping = threading.Event()
#: The signal handler calls these functions before it raises KeyboardInterrupt.
before_interrupt: list[Callable[[], None]] = []
# Whoever reads a stopwatch does so far more often than this, unless the process was suspended.
_LONGEST_GAP = 0.6


def _interrupt(number: int, frame: FrameType | None) -> None:
    if not stopping.is_set():
        stopping.set()
        for action in before_interrupt:
            action()
        raise KeyboardInterrupt(signal.Signals(number))


@contextmanager
def _repeating_lost_interrupts() -> Iterator[None]:
    """Sends a signal again if its KeyboardInterrupt was raised in a finalizer or a fork hook.

    Python drops such an exception, and the run would go on, deaf to all later signals.
    """
    outer_hook = sys.unraisablehook
    timers = []

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        match unraisable.exc_value:
            case KeyboardInterrupt(args=[signal.Signals() as number]):
                stopping.clear()
                # A signal that was sent from inside this hook would be dropped too.
                timer = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), number))
                timers.append(timer)
                timer.start()
            case _:
                outer_hook(unraisable)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = outer_hook
        for timer in timers:
            timer.cancel()


@contextmanager
def as_interrupts() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does within the block. Only the first signal counts."""
    stopping.clear()
    outer_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                outer_handlers[number] = signal.signal(number, _interrupt)
    try:
        with _repeating_lost_interrupts():
            yield
    finally:
        stopping.clear()
        for number, handler in outer_handlers.items():
            signal.signal(number, handler)


def pause(seconds: float) -> None:
    """Sleeps, and raises KeyboardInterrupt in any thread once the run is stopping. `pause(0)` only checks."""
    if stopping.wait(seconds):
        raise KeyboardInterrupt


class Stopwatch:
    """Counts seconds, less those for which Ctrl-Z or a scheduler suspended us. Call `read` twice a second or more."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        now = time.monotonic()
        gap = now - self._last
        self._last = now
        if gap < _LONGEST_GAP:
            self._seconds += gap
        else:  # a long gap counts a little, so that a machine which is merely overloaded reaches its time-outs
            self._seconds += 0.05
        return self._seconds
