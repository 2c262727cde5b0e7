"""The folders whose paths differ from one project or machine to the next, and how text is moved between them."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from .plan import Build

#: Such a path means the same to Ninja, make and a shell as it does to us.
PLAIN_PATH = re.compile(r"[\w./+@-]*", re.ASCII)
#: We chose these folders, so no source spells them out. Only they are rewritten, and only in CMake's own files.
MOVABLE_ROOTS = frozenset(("<source>", "<recipe>", "<package>", "<python>", "<cache>"))
_PIECE_SIZE = 16
_CMAKES_OWN = re.compile(
    r"/CMakeFiles/|/(CMakeCache\.txt|[\w-]+\.ninja|cmake_install\.cmake|install_manifest\.txt|compile_commands\.json"
    r"|CTestTestfile\.cmake|DartConfiguration\.tcl|CPack(Source)?Config\.cmake)$"
)


def is_cmakes_own(path: str, content: bytes) -> bool:
    """Whether CMake wrote a text file for its own later use, as in `doit ctest` or an install."""
    is_generated_makefile = content.startswith(b"# CMAKE generated file")
    return b"\0" not in content and bool(is_generated_makefile or _CMAKES_OWN.search(path))


def list_roots(build: Build) -> dict[str, str]:
    """Returns those folders by a label for each. Where two are the same folder, the first wins."""
    project = build.project
    roots: dict[str, str | Path] = {
        "<source>": build.source,
        "<recipe>": build.folder,
        "<package>": Path(__file__).parents[1],
        "<python>": sys.prefix if sys.prefix != sys.base_prefix else "",
        "<cache>": project.shared_cache,
        "<project>": project.root,
        "<home>": os.environ.get("HOME", ""),
    }
    return {label: os.path.normpath(path) for label, path in roots.items() if str(path).strip("/")}


class Relocation:
    """Rewrites the paths below the old roots in a text, to lie below the new roots with the same labels."""

    def __init__(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        self._new_of = {old[label]: new.get(label, old[label]) for label in reversed(list(old))}
        longest_first = "|".join(map(re.escape, sorted(self._new_of, key=len, reverse=True)))
        # A root must start a path, which may follow an option such as -I.
        start = r"(?:(?<![\w./-])|(?<=-[A-Za-z])|(?<=-isystem)|(?<=//))"
        self._pattern = re.compile(rf"{start}(?:{longest_first})(?![\w.-])")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._new_of[match[0]], text)


def find_roots_in(content: bytes, roots: Mapping[str, str]) -> set[str]:
    """Returns the labels of the roots that a file names."""
    found = set()
    for label in sorted(roots, key=lambda label: -len(roots[label])):
        path = os.fsencode(roots[label])
        if path in content:  # a plain search is many times faster than a pattern's
            content, count = re.subn(re.escape(path) + rb"(?![\w.-])", b"", content)
            if count:
                found.add(label)
    return found


def may_hold_in_pieces(content: bytes, roots: Mapping[str, str]) -> bool:
    """An optimiser may store a text in pieces. So we look for the start of the recipe's folder."""
    name = os.fsencode(roots["<recipe>"])
    if not content.startswith((b"\x7fELF", b"!<ar")) or name[:_PIECE_SIZE] not in content:
        return False
    for root in sorted(roots.values(), key=len, reverse=True):  # these are found whole
        content = content.replace(os.fsencode(root), b"")
    return name[:_PIECE_SIZE] in content
