"""The files in a folder of logs."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from . import fault_store, run_files

_SUMMARIES = ("log.txt", "report.html", ".index", ".nodes")


class Listing(NamedTuple):
    files: list[str]
    #: What could not be listed or is no file, and why.
    problems: list[tuple[str, str]]
    hidden: list[str]


def walk(folder: str, endings: tuple[str, ...] = ("",)) -> Listing:
    """Follows links, and enters each folder once."""
    found = Listing([], [], [])
    pending, entered = [folder], set()
    while pending:
        current = pending.pop()
        try:
            status = os.stat(current)
            if (status.st_dev, status.st_ino) in entered:
                continue
            entered.add((status.st_dev, status.st_ino))
            with os.scandir(current) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        found.hidden.append(entry.path)
                    elif _is_file(entry):
                        if entry.name.endswith(endings):
                            found.files.append(entry.path)
                    elif os.path.isdir(entry):
                        pending.append(entry.path)
                    else:
                        problem = "is a link that leads to no file" if entry.is_symlink() else "is not a plain file"
                        found.problems.append((entry.path, problem))
        except OSError as error:
            found.problems.append((current, f"cannot be read: {error.strerror}"))
    found.files.sort()
    return found


def _is_file(entry: os.DirEntry[str]) -> bool:
    """DirEntry raises for a link that it cannot follow, and that must not end the folder."""
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def without_summaries(found: Listing) -> Listing:
    """Leaves out what we keep beside a runs/ folder: the log, report, index and faults, and copies of outputs."""
    runs_below = defaultdict(list)
    for path in reversed(found.files):
        above, separator, name = path.rpartition("/runs/")
        if separator and run_files.parse(name):
            runs_below[above].append(path)
    files = [path for path in found.files if not _is_summary(path, runs_below)]
    hidden = [path for path in found.hidden if not _is_summary(path, runs_below)]
    return Listing(files, found.problems, hidden)


def _is_summary(path: str, runs_below: Mapping[str, list[str]]) -> bool:
    folder, _, name = path.rpartition("/")
    if folder.removesuffix("/faults") in runs_below and fault_store.FILE_NAME.fullmatch(name):
        return True
    if folder not in runs_below:
        return False
    if name in _SUMMARIES:
        return True
    outputs = (each for each in runs_below[folder] if each.endswith(".txt"))
    try:
        return name.endswith(".txt") and any(filecmp.cmp(path, each, shallow=False) for each in outputs)
    except OSError:  # reading the file will say why
        return False
