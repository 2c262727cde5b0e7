"""Tells which variables a process may have used. Where we cannot know exactly, all that it could see count."""

import os
import re
from collections.abc import Iterable
from functools import cache

from .events import Process
from .inputs import PARALLELISM, Input, Kind

#: Stands for every variable, and for the list of their names.
ALL_VARIABLES = Input(Kind.VARIABLE_NAMES)
# To a program that asks the C library, these say where to find a service, or room for temporary files.
# PATH counts by the programs that it leads to.
_SERVICES = re.compile(r"PATH|TMP|TEMP|TE?MPDIR|SSH_AUTH_SOCK|(?i:(https?|ftp|all|no)_proxy)|CCACHE_\w+|XDG_CACHE_HOME")
# The loader and the C library read these without a call that we could see.
_READ_BY_EVERY_PROGRAM = ("LD_PRELOAD", "TZ", "LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_NUMERIC", "LC_TIME")
_SHELLS = ("sh", "dash", "bash")
_READ_BY_A_SHELL = ("BASH_ENV", "BASHOPTS", "CDPATH", "HOME", "POSIXLY_CORRECT", "SHELLOPTS")
_SHELL_EXPANSION = re.compile(r"\$\{?#?([A-Za-z_]\w*)")
# By these, a shell reaches a variable whose name does not follow a dollar sign: computed names, arithmetic and lists.
_SHELL_REACHES_ANY = re.compile(
    r"\$\{!|\(\(|\$\[|\[\[|\$\{\w+(\[|:[^-=+?])|\+=|(\[|test)\s+-v\s"
    r"|(?<![\w./-])(eval|let|declare|typeset|compgen|local\s+-)(?![\w./-])"
    r"|(?<![\w./-])(set|export|readonly)(\s+-p)?[ \t]*($|[;|&>)`])",
    re.M,
)
_LARGEST_SCRIPT = 1 << 20
# These programs take the whole environment only to hand it on to the programs that they start.
_HANDS_ENVIRONMENT_ON = re.compile(
    r"([\w.]+-)*(gcc|g\+\+|cc|c\+\+|cpp|cc1|cc1plus|collect2|lto1|lto-wrapper|clang|as|ld|ld\.\w+|lld|ar|ranlib|nm|strip"
    r"|objcopy|objdump|nvcc|cicc|cudafe\+\+|ptxas|fatbinary|nvlink|ccache|cmake|ninja|git|find|xargs|sort|install)(-[\d.]+)?"
)
_C_LIBRARY = re.compile(r"(libc|ld-linux[\w-]*)\.so.*")


def _as_inputs(names: Iterable[str]) -> set[Input]:
    return {Input(Kind.VARIABLE, name) for name in names if name not in PARALLELISM}


def variable_asked_for(name: str) -> Input | None:
    """Returns the input that a call of getenv stands for."""
    return None if name in PARALLELISM or _SERVICES.fullmatch(name) else Input(Kind.VARIABLE, name)


def list_variables(process: Process, files_read: Iterable[str], libraries: Iterable[str]) -> set[Input]:
    """Returns the variables that a process may have used, besides those that it asked the C library for."""
    names = set(_READ_BY_EVERY_PROGRAM)
    if process.name in _SHELLS:
        arguments = process.arguments[1:]
        # A shell that has no script of its own takes its commands from a pipe or the like, where we cannot read them.
        has_script = any(not word.startswith("-") for word in arguments) and "-s" not in arguments
        text = "\n".join([*arguments, *map(_read_script, files_read)])
        # FetchContent runs git-submodule after each clone. git's scripts use eval only on their own options.
        is_gits_own = has_script and "/git-core/git-" in arguments[0]
        if not has_script or (_SHELL_REACHES_ANY.search(text) and not is_gits_own):
            return {ALL_VARIABLES}
        names.update(_READ_BY_A_SHELL, _SHELL_EXPANSION.findall(text))
    elif not _only_hands_environment_on(process):
        own_libraries = (path for path in libraries if not _C_LIBRARY.fullmatch(os.path.basename(path)))
        if any(map(_takes_whole_environment, (process.program, *own_libraries))):
            return {ALL_VARIABLES}
    return _as_inputs(names)


def _only_hands_environment_on(process: Process) -> bool:
    if process.name == "cmake" and "environment" in process.arguments:
        return False
    if process.name == "env":  # it prints the environment unless it is given a command
        return any(not word.startswith("-") and "=" not in word for word in process.arguments[1:2])
    return bool(_HANDS_ENVIRONMENT_ON.fullmatch(process.name))


def _read_script(path: str) -> str:
    """A file that cannot be read as a whole might hold anything."""
    try:
        with open(path, "rb") as file:
            content = file.read(4)
            if content == b"\x7fELF":  # a program that the shell started
                return ""
            content += file.read(_LARGEST_SCRIPT)
    except OSError:
        return "eval"
    return content.decode(errors="replace") if len(content) < _LARGEST_SCRIPT else "eval"


def _takes_whole_environment(binary: str) -> bool:
    """Whether a program or library uses the C library's array of all variables, as make, awk, Perl and Python do."""
    try:
        status = os.stat(binary)
        return _has_symbol_environ(binary, status.st_ino, status.st_ctime_ns)
    except OSError:
        return True


@cache
def _has_symbol_environ(binary: str, inode: int, ctime: int) -> bool:
    with open(binary, "rb") as file:
        return b"environ\0" in file.read(4 << 20)  # the names of the dynamic symbols lie near the start
