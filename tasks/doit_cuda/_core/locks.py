"""Locks that the kernel releases when their holder dies.

The filelock package would not do: other users must be able to lock a file that they cannot write, the watchdog needs
the descriptor, and importing that package slows every run.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from . import console, signals
from .errors import Error

#: The locks that this process has open.
held: list["Lock"] = []


def _open_lock_file(path: Path, machine_wide: bool) -> int:
    if not machine_wide:
        path.parent.mkdir(exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    # O_CREAT on another user's file in /tmp is refused (fs.protected_regular), so creating is a step of its own.
    with suppress(FileExistsError):
        made = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o666)
        os.fchmod(made, 0o666)
        os.close(made)
    mode = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
    return os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK)


def _try_to_lock(path: Path, machine_wide: bool) -> int | None:
    """Returns the locked descriptor, or None if the caller should try again."""
    try:
        descriptor = _open_lock_file(path, machine_wide)
    except FileNotFoundError:
        if not path.parent.parent.is_dir() or machine_wide or path.parent.is_symlink():
            raise
        return None  # `doit clean` removed the folder just now
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file, and a lock on a removed file keeps nobody out.
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError as error:
        os.close(descriptor)
        raise Error(
            f"cannot lock {path}: {error.strerror}.", "Use a file system with locks (on Lustre, mount with flock)."
        ) from None
    os.close(descriptor)
    return None


class Lock:
    """A lock that is held from its creation until the end of its `with` block."""

    def __init__(self, path: Path, holder: str, *, machine_wide: bool = False, patience: float | None = None) -> None:
        """Waits for the lock, for at most `patience` seconds. `holder` names the other party in the messages."""
        waited = signals.Stopwatch()
        is_announced = False
        while (descriptor := _try_to_lock(path, machine_wide)) is None:
            if patience is not None and waited.read() > patience:
                raise Error(
                    f"gave up waiting for {holder} after {patience:.0f} s.", f"`fuser {path}` names the process."
                )
            if not is_announced:
                console.warn(f"Waiting for {holder} to finish.")
                is_announced = True
            signals.pause(0.05)
        self.descriptor = descriptor
        held.append(self)

    def close_descriptor(self) -> None:
        """Closes this process's descriptor, and leaves the lock with the other processes that have a copy."""
        held.remove(self)
        os.close(self.descriptor)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *_: object) -> None:
        if self in held:
            # Closing is not enough while a watchdog has a copy of the descriptor.
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            self.close_descriptor()
