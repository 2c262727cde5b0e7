"""The errors that users see, and the exit codes."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from doit.exceptions import InvalidCommand

#: The hardware is unhealthy. Nothing else may give this code.
UNHEALTHY = 1
#: Something could not be built, measured or read.
UNKNOWN = 2
USAGE = 3
_ADVICE_BY_ERRNO = {
    errno.ENOSPC: "Free some disk space and run again.",
    errno.EDQUOT: "Free some of your disk quota and run again.",
    errno.EROFS: "Run from a folder that you can write to.",
    errno.EACCES: "Check its permissions, or run from a folder that you can write to.",
}


class Error(Exception):
    """Something could not be built, measured or read. The first argument says what, and the others what to do."""

    code = UNKNOWN

    def __str__(self) -> str:
        return "\n  ".join(str(line).replace("\n", "\n  ") for line in self.args if line)


class UsageError(Error, InvalidCommand):  # type: ignore[misc]
    """A setting, recipe or argument is wrong. While dodo.py loads, doit itself shows this error and exits 3."""

    code = USAGE


def from_os_error(error: OSError) -> Error:
    path = error.filename2 or error.filename
    problem = f"{path}: {error.strerror}." if path else f"{error.strerror or error}."
    return Error(problem, _ADVICE_BY_ERRNO.get(error.errno or 0, ""))


@contextmanager
def explained() -> Iterator[None]:
    """Turns whatever goes wrong in the block into an Error."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise from_os_error(error) from None
    except UnicodeEncodeError as error:
        raise Error(
            f"this locale cannot encode {error.object[:200]!a}.", "Use a UTF-8 locale, such as LC_ALL=C.UTF-8."
        ) from None
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        raise Error(
            f"internal error: {error!r}.", "Run again with PYTHONDEVMODE=1 for a traceback, and please report this bug."
        ) from None


def nearest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Returns a 'Did you mean' sentence for a misspelt word, or `otherwise` if no known word is close."""
    import difflib  # slow to load, and only an error needs it

    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"Did you mean {close[0]}?" if close else otherwise
