"""Tells which of a build's processes are calls of a compiler."""

import os
import re
from typing import NamedTuple

from .events import Process

_COMPILER = re.compile(r"([\w.]+-)*(gcc|g\+\+|cc|c\+\+|clang|clang\+\+|nvcc)(-[\d.]+)?")


class Compile(NamedTuple):
    folder: str
    #: The first word is the compiler's name.
    words: tuple[str, ...]


def _list_compilers_words(process: Process) -> list[str]:
    words = process.arguments
    if process.name == "ccache" and words and os.path.basename(words[0]) == "ccache":
        words = words[1:]
    elif process.name != "ccache" and not _COMPILER.fullmatch(process.name):
        return []
    return words if words and _COMPILER.fullmatch(os.path.basename(words[0])) else []


def find_compile(process: Process) -> Compile | None:
    """A compiler that ccache or another compiler has started is only a part of that call."""
    words = _list_compilers_words(process)
    if not words:
        return None
    ancestor = process.parent
    while ancestor:
        if _list_compilers_words(ancestor):
            return None
        ancestor = ancestor.parent
    return Compile(process.folder, tuple(words))
