"""Reads a `git clone` command that a build is about to run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..._core.credentials import remove_credentials

_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_CLONE_OPTIONS_WITH_VALUE = re.compile(
    r"-[bcjou]|--(branch|bundle-uri|config|depth|filter|jobs|origin|ref-format|reference(-if-able)?|revision"
    r"|separate-git-dir|server-option|shallow-(exclude|since)|template|upload-pack)"
)


class Clone(NamedTuple):
    url: str
    #: The new repository.
    folder: Path
    #: Its commit is fixed by the repository around it.
    is_submodule: bool

    @property
    def name(self) -> str:
        return remove_credentials(self.url)

    @property
    def is_local(self) -> bool:
        return self.url.startswith(("/", "file://"))


def parse_clone(arguments: Sequence[str], folder: str) -> Clone | None:
    """Returns None for another command of git's, and for a source that is named by a relative path."""
    words = iter(arguments[1:])
    for word in words:
        if word == "clone":
            break
        if not word.startswith("-"):
            return None
        value = next(words, "") if word in _GIT_OPTIONS_WITH_VALUE else ""
        if word == "-C":
            folder = os.path.join(folder, value)
    operands = []
    for word in words:
        if _CLONE_OPTIONS_WITH_VALUE.fullmatch(word):
            next(words, "")
        elif not word.startswith("-"):
            operands.append(word)
    if not operands or not re.match(r"/|[^/]+:", operands[0]):
        return None
    url = operands[0]
    default_name = re.split("[/:]", url.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
    target = operands[1] if len(operands) > 1 else default_name
    return Clone(url, Path(folder, target), "--separate-git-dir" in arguments)
