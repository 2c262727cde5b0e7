"""The files in a folder of logs, and the names that the files of our own runs have."""

from __future__ import annotations

import filecmp
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .._core import fs

#: NAME.again.json is the repeat of NAME.json. NAME.fleet.json adds what a later run of other nodes showed.
#: The longest name has the last word.
AGAIN, REVISED = ".again", ".fleet"
_SUMMARIES = ("log.txt", "report.html", ".index")
_OURS = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)_\d{6}Z-([^.]*?)(?:-[0-9a-f]{6})?(\..*)")


class RunFile(NamedTuple):
    #: The path less its ending, which all the files of a run share.
    stem: str
    time: str
    host: str
    #: Such as ".json" or ".again.load.xml".
    ending: str


def in_names(host: str) -> str:
    return fs.safe_name(host).replace(".", "_")


def new_stem(host: str) -> str:
    """Sorts by time, and is unique even among nodes that share the folder and a name."""
    seconds, fraction = divmod(time.time_ns() // 1000, 1_000_000)
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{moment}_{fraction:06d}Z-{in_names(host)}-{os.urandom(3).hex()}"


def run_file(path: str) -> RunFile | None:
    """None for a name that is not ours."""
    if not (found := _OURS.fullmatch(path, path.rfind("/") + 1)):
        return None
    return RunFile(path[: found.start(8)], "{}-{}-{}T{}:{}:{}Z".format(*found.groups()), found[7], found[8])


def host_of(name: str) -> str:
    return ours.host if (ours := run_file(name)) else ""


class Listing(NamedTuple):
    files: list[str]
    #: What could not be listed or is no file, and why.
    problems: list[tuple[str, str]]
    hidden: list[str]


def walk(folder: str, endings: tuple[str, ...] = ("",)) -> Listing:
    """Follows links, and enters each folder once."""
    found = Listing([], [], [])
    pending, seen = [folder], set()
    while pending:
        try:
            status = os.stat(current := pending.pop())
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(current) as entries:
                for entry in entries:
                    # DirEntry raises for a link that it cannot follow, and that must not end the folder.
                    is_link = entry.is_symlink()
                    if entry.name.startswith("."):
                        found.hidden.append(entry.path)
                    elif os.path.isfile(entry) if is_link else entry.is_file():
                        if entry.name.endswith(endings):
                            found.files.append(entry.path)
                    elif os.path.isdir(entry):
                        pending.append(entry.path)
                    else:
                        problem = "is a link that leads to no file" if is_link else "is not a plain file"
                        found.problems.append((entry.path, problem))
        except OSError as error:
            found.problems.append((current, f"cannot be read: {error.strerror}"))
    found.files.sort()
    return found


def less_summaries(found: Listing) -> Listing:
    """Without what we keep beside a runs/ folder: the log, the report, the index, and copies of the latest outputs."""
    runs = defaultdict(list)
    for path in reversed(found.files):
        above, is_in_runs, name = path.rpartition("/runs/")
        if is_in_runs and run_file(name):
            runs[above].append(path)

    def is_summary(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if folder not in runs:
            return False
        outputs = (each for each in runs[folder] if each.endswith(".txt") and name.endswith(".txt"))
        with suppress(OSError):  # reading it will say why
            return name in _SUMMARIES or any(filecmp.cmp(path, each, shallow=False) for each in outputs)
        return False

    files, hidden = ([path for path in paths if not is_summary(path)] for paths in (found.files, found.hidden))
    return Listing(files, found.problems, hidden)


def last_words(paths: Iterable[str]) -> list[str]:
    """Of each of our runs, one file: its last record or, if it was cut off before it had one, its raw output."""
    chosen: dict[str, tuple[tuple[int, int], str]] = {}
    others = []
    for path in paths:
        if not (ours := run_file(path)):
            others.append(path)
            continue
        rank = ({"json": 3, "txt": 2, "xml": 1}.get(ours.ending.rpartition(".")[2], 0), len(path))
        chosen[ours.stem] = max((rank, path), chosen.get(ours.stem, (rank, path)))
    return sorted([*others, *(path for _, path in chosen.values())])
