"""The errors that users see, and the exit codes."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from doit.exceptions import InvalidCommand

UNHEALTHY = 1
UNKNOWN = 2
USAGE = 3


class Error(Exception):
    """Could not build, measure or read. The first line says what happened; the others, what to do."""

    code = UNKNOWN

    def __str__(self) -> str:
        return "\n  ".join(str(line).replace("\n", "\n  ") for line in self.args if line)


class UsageError(Error, InvalidCommand):  # type: ignore[misc]
    """An unknown or wrong setting, recipe or argument. While dodo.py loads, doit itself shows it and exits 3."""

    code = USAGE


def from_os_error(error: OSError) -> Error:
    advice = {
        errno.ENOSPC: "Free some disk space and run again.",
        errno.EDQUOT: "Free some of your disk quota and run again.",
        errno.EROFS: "Run from a folder that you can write to.",
        errno.EACCES: "Check its permissions, or run from a folder that you can write to.",
    }.get(error.errno or 0, "")
    place = error.filename2 or error.filename
    return Error(f"{place}: {error.strerror}." if place else f"{error.strerror or error}.", advice)


@contextmanager
def explained() -> Iterator[None]:
    """Whatever goes wrong in the block comes out as an Error."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise from_os_error(error) from None
    except UnicodeEncodeError as error:
        raise Error(
            f"this locale cannot write {error.object[:200]!a}.", "Use a UTF-8 locale, such as LC_ALL=C.UTF-8."
        ) from None
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        raise Error(f"internal error: {error!r}.", "PYTHONDEVMODE=1 shows where; please report it.") from None


def nearest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A 'Did you mean' sentence for a misspelt word."""
    import difflib  # slow to load, and only an error needs it

    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"Did you mean {close[0]}?" if close else otherwise
