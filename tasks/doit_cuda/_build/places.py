"""The folders whose paths differ from one project or machine to the next, and how text is moved between them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from .plan import Build

#: A path that means the same to Ninja, make and a shell as it does to us.
PLAIN = re.compile(r"[\w./+@-]*", re.ASCII)


def of(build: Build) -> dict[str, str]:
    """By label. Where two are the same folder, the first wins."""
    project = build.project
    places: dict[str, str | Path] = {
        "source": build.source,
        "recipe": build.folder,
        "package": Path(__file__).parents[1],
        "python": sys.prefix if sys.prefix != sys.base_prefix else "",
        "cache": project.shared_cache,
        "project": project.root,
        "home": os.environ.get("HOME", ""),
    }
    return {label: os.path.normpath(path) for label, path in places.items() if str(path).strip("/")}


def labels(places: Mapping[str, str]) -> dict[str, str]:
    """As the target of a move, it gives text that is the same everywhere."""
    return {label: f"<{label}>" for label in places}


class Move:
    def __init__(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        self._new = {old[label]: new.get(label, old[label]) for label in reversed(list(old))}
        longest_first = "|".join(map(re.escape, sorted(self._new, key=len, reverse=True)))
        # A whole path, or the start of one; it may follow an option such as -I.
        starts = r"(?:(?<![\w./-])|(?<=-[A-Za-z])|(?<=-isystem)|(?<=//))"
        self._replace = partial(re.compile(rf"{starts}(?:{longest_first})(?![\w.-])").sub, self._moved)

    def _moved(self, found: re.Match[str]) -> str:
        return self._new[found[0]]

    def __call__(self, text: str) -> str:
        return self._replace(text)


def held_by(content: bytes, places: Mapping[str, str]) -> set[str]:
    """The labels of the places that a binary file names."""
    found = set()
    for label in sorted(places, key=lambda label: -len(places[label])):
        path = os.fsencode(places[label])
        if path in content:
            content, count = re.subn(re.escape(path) + rb"(?![\w.-])", b"", content)
            found |= {label} if count else set()
    return found
