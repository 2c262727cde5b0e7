"""The variables that a program may have asked for, where it takes the whole environment at its start."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache

from .events import Process

_LARGEST_SCRIPT = 4 << 20
# These differ from one terminal to the next, or say only how to run or print. PATH counts by what it leads to.
_NO_INPUT = re.compile(
    r"PATH|PWD|OLDPWD|SHLVL|_|COLUMNS|LINES|GCC_URLS|LANG|LANGUAGE|LC_\w+|TMP|TEMP|TE?MPDIR|DISPLAY"
    r"|TERM(CAP|INFO\w*|_\w+|INAL_EMULATOR)?|COLORTERM|(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?|(GCC|GREP|LS|PYTHON)_COLORS?"
    r"|MAKEFLAGS|MFLAGS|MAKELEVEL|MAKE_TERM\w+|NINJA_STATUS|CMAKE_BUILD_PARALLEL_LEVEL|MALLOC_\w+|PYTHONUNBUFFERED"
    r"|CCACHE_\w+|XDG_\w+|SSH_\w+|(?i:(https?|ftp|all|no)_proxy)|GIT_(ALLOW_PROTOCOL|(AUTHOR|COMMITTER)_\w+)|_?DOIT_CUDA_\w+"
)
_SHELLS = ("sh", "dash", "bash", "zsh", "ksh", "busybox")
_INTERPRETERS = re.compile(r"(python|pypy|perl|ruby|node|tclsh|[gm]?awk|printenv)[\d.]*")
_DOLLAR, _WORD, _QUOTED = (re.compile(rf"{before}([A-Za-z_]\w*)") for before in (r"\$\{?", "", r"""["'{]"""))
# In a shell's arithmetic, a name needs no dollar sign.
_ARITHMETIC = re.compile(r"\(\((.{1,200}?)\)\)")
# What make's own rules use.
_IMPLICIT = "AR ARFLAGS AS ASFLAGS CC CFLAGS CPP CPPFLAGS CXX CXXFLAGS FC FFLAGS LDFLAGS LDLIBS LOADLIBES TARGET_ARCH"


def counts(name: str) -> bool:
    return name.isidentifier() and not _NO_INPUT.fullmatch(name)


def _text(path: str) -> str:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SCRIPT:
            return ""
        with open(path, "rb") as file:
            content = file.read(512)
            content += b"" if b"\0" in content else file.read()  # most are compiled modules and libraries
    except OSError:
        return ""
    return "" if b"\0" in content else content.decode(errors="replace")


def _of_shell(script: str) -> set[str]:
    return {*_DOLLAR.findall(script), *_WORD.findall(" ".join(_ARITHMETIC.findall(script)))}


def _of_program(script: str) -> set[str]:
    # Python's imports run to thousands of files, and a plain search is many times faster than a pattern's.
    lowered = script.lower()
    asks = "environ" in lowered or "getenv" in lowered or re.search(r"env\b(?<!\wenv)", lowered)
    return set(_QUOTED.findall(script)) if asks else set()


class Scripts:
    """Any name that a script mentions counts. Each is read once."""

    def __init__(self) -> None:
        self.text = cache(_text)
        self._words = cache(lambda path: set(_WORD.findall(self.text(path))))
        self._program_names = cache(lambda path: _of_program(self.text(path)))
        self._shell_names = cache(lambda path: _of_shell(self.text(path)))

    def of_make(self, process: Process, makefiles: Iterable[str]) -> set[str]:
        names = set(_WORD.findall(" ".join([_IMPLICIT, "VPATH MAKEFILES GNUMAKEFLAGS", *process.arguments[1:]])))
        return names.union(*map(self._words, makefiles))

    def of(self, process: Process, read: Iterable[str]) -> set[str]:
        arguments = " ".join(process.arguments[1:])
        if process.name in _SHELLS:
            return _of_shell(arguments).union(*map(self._shell_names, read))
        if _INTERPRETERS.fullmatch(process.name):
            return set(_WORD.findall(arguments)).union(*map(self._program_names, read))
        return set()
