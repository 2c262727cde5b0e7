"""A quick way to tell that no input has changed: one stat for each path, and one digest of their times."""

import os
from array import array
from typing import NamedTuple

from .._core import fs
from .._core.cache import MISSING, is_settled
from .inputs import FILE, LISTING_KINDS, PROGRAM, Input, Kind, Snapshot, States, from_rows, to_rows


class Fingerprint(NamedTuple):
    paths: list[str]
    digest: str
    missing_paths: list[str]
    #: The rows of the inputs for which no file's time can stand, such as variables.
    other_inputs: list[list[str]]

    def holds(self, now: Snapshot) -> bool:
        if any(os.access(path, os.F_OK) for path in self.missing_paths):
            return False
        return not any(now.changed(dict(from_rows(self.other_inputs)))) and _digest_times(self.paths)[0] == self.digest


def _digest_times(paths: list[str]) -> tuple[str, "array[int]"]:
    """Returns the digest and the times. The digest covers the inodes too, as a link on the way may lead elsewhere."""
    times, inodes = array("Q"), array("Q")
    for path in paths:
        try:
            status = os.stat(path)
            times.append(status.st_ctime_ns)
            inodes.append(status.st_ino)
        except OSError:
            times.append(0)
    return fs.digest(times.tobytes() + inodes.tobytes()), times


def take_fingerprint(states: States, now: Snapshot) -> Fingerprint | None:
    """Call this before `states` are checked, and keep the result only if they hold.

    Returns None if a file has changed so recently that a further change might leave its time the same.
    """
    paths, missing_paths = set(), []
    others: States = {}
    for each, state in states.items():
        is_content = each.kind is Kind.CONTENT or (
            each.kind in (Kind.OUTPUT, Kind.VERSION) and not os.path.islink(each.path)
        )
        is_existence = each.kind is Kind.EXISTENCE
        if (is_content or is_existence) and state == MISSING and not os.access(each.path, os.F_OK):
            missing_paths.append(each.path)
        elif is_content or each.kind in LISTING_KINDS or (is_existence and state in (FILE, PROGRAM)):
            paths.add(each.path)
        elif each.kind is Kind.REAL_PATH and os.path.isfile(each.path) and not os.path.islink(each.path):
            paths.add(each.path)  # the compiler resolves each header, and most share a few folders
            others |= now.states([Input(Kind.REAL_PATH, os.path.dirname(each.path))])
        elif each.kind is Kind.PRESENCE:
            paths.add(os.path.dirname(each.path))
        elif each.kind is Kind.PATH_SEARCH:
            paths.update(now.path_folders)
            paths.update(filter(os.path.exists, (f"{folder}/{each.path}" for folder in now.path_folders)))
            others |= now.states([Input(Kind.VARIABLE, "PATH")])
        else:
            others[each] = state
    if str(now.project.root) in paths:  # whether its listing has dist/ depends on what that holds
        paths.add(str(now.project.dist))
    digest, times = _digest_times(sorted(paths))
    return (
        Fingerprint(sorted(paths), digest, missing_paths, to_rows(others.items()))
        if all(map(is_settled, times))
        else None
    )
