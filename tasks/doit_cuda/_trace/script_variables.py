"""Tells which variables count as inputs, and which a program may have used if it copied the whole environment."""

import os
import re
from collections.abc import Iterable
from functools import cache

from .events import Process
from .inputs import Input, Kind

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
_WORD = re.compile(r"[A-Za-z_]\w*")
_AFTER_DOLLAR = re.compile(r"\$\{?([A-Za-z_]\w*)")
_AFTER_QUOTE = re.compile(r"""["'{]([A-Za-z_]\w*)""")
# In a shell's arithmetic, a name needs no dollar sign.
_ARITHMETIC = re.compile(r"\(\((.{1,200}?)\)\)")
_USED_BY_MAKE_ITSELF = (
    "AR ARFLAGS AS ASFLAGS CC CFLAGS CPP CPPFLAGS CXX CXXFLAGS FC FFLAGS LDFLAGS LDLIBS LOADLIBES TARGET_ARCH "
    "VPATH MAKEFILES GNUMAKEFLAGS"
)


def variable_inputs(names: Iterable[str]) -> set[Input]:
    return {Input(Kind.VARIABLE, name) for name in names if name.isidentifier() and not _NO_INPUT.fullmatch(name)}


def _read_script(path: str) -> str:
    """Returns "" for a binary or a huge file."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SCRIPT:
            return ""
        with open(path, "rb") as file:
            content = file.read(512)
            if b"\0" not in content:  # most files are compiled modules and libraries, which are not worth reading
                content += file.read()
    except OSError:
        return ""
    return "" if b"\0" in content else content.decode(errors="replace")


def _names_in_shell(script: str) -> set[str]:
    return {*_AFTER_DOLLAR.findall(script), *_WORD.findall(" ".join(_ARITHMETIC.findall(script)))}


def _names_in_program(script: str) -> set[str]:
    # Python's imports run to thousands of files, and a plain search is many times faster than a pattern's.
    lowered = script.lower()
    uses_the_environment = "environ" in lowered or "getenv" in lowered or re.search(r"env\b(?<!\wenv)", lowered)
    return set(_AFTER_QUOTE.findall(script)) if uses_the_environment else set()


class Scripts:
    """Reads each script once. Any name that a script mentions counts as a variable that it used."""

    def __init__(self) -> None:
        self.text = cache(_read_script)
        self._makefile_names = cache(lambda path: set(_WORD.findall(self.text(path))))
        self._program_names = cache(lambda path: _names_in_program(self.text(path)))
        self._shell_names = cache(lambda path: _names_in_shell(self.text(path)))

    def variables_of_make(self, process: Process, makefiles: Iterable[str]) -> set[Input]:
        names = set(_WORD.findall(" ".join([_USED_BY_MAKE_ITSELF, *process.arguments[1:]])))
        return variable_inputs(names.union(*map(self._makefile_names, makefiles)))

    def variables_of(self, process: Process, files_read: Iterable[str]) -> set[Input]:
        arguments = " ".join(process.arguments[1:])
        if process.name in _SHELLS:
            return variable_inputs(_names_in_shell(arguments).union(*map(self._shell_names, files_read)))
        if _INTERPRETERS.fullmatch(process.name):
            return variable_inputs(set(_WORD.findall(arguments)).union(*map(self._program_names, files_read)))
        return set()
