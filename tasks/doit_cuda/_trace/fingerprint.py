"""A quick way to tell that nothing has changed: one stat for each path, and one digest of their times."""

from __future__ import annotations

import os
from array import array
from typing import NamedTuple

from .._core import fs
from .._core.cache import MISSING, is_settled
from .seen import CONTENT, EXISTENCE, LISTINGS, OUTPUT, PRESENCE, SEARCH, VARIABLE, Seen, World, path_of


class Fingerprint(NamedTuple):
    paths: list[str]
    times: str
    absent: list[str]
    #: What no file's time stands for.
    others: Seen

    def holds(self, world: World) -> bool:
        exists = os.access
        if any(exists(path, os.F_OK) for path in self.absent) or any(world.changed(self.others)):
            return False
        return _digest(_times(self.paths)) == self.times


def _times(paths: list[str]) -> array[int]:
    """With the inode, which tells when a link or a folder above leads elsewhere."""
    times, stat = array("Q"), os.stat
    for path in paths:
        try:
            status = stat(path)
            times.extend((status.st_ctime_ns, status.st_ino))
        except OSError:
            times.extend((0, 0))
    return times


def _digest(times: array[int]) -> str:
    return fs.digest(times.tobytes())


def take(seen: Seen, world: World) -> Fingerprint | None:
    """Take it before `seen` is checked, and keep it only if that holds. None if a file has only just changed."""
    paths, absent = set(), []
    others: Seen = {}
    for key, state in seen.items():
        if key[0] in (CONTENT, OUTPUT, EXISTENCE) and state == MISSING and not os.access(key[1:], os.F_OK):
            absent.append(key[1:])
        elif key[0] in (CONTENT, OUTPUT, *LISTINGS) or (key[0] == EXISTENCE and state in ("file", "program")):
            paths.add(path_of(key))
        elif key[0] == PRESENCE:
            paths.add(os.path.dirname(key[1:]))
        elif key[0] == SEARCH:
            paths.update(world.env.get("PATH", "").split(":"))
            others |= world.states([f"{VARIABLE}PATH"])
        else:
            others[key] = state
    ordered = sorted(paths)
    times = _times(ordered)
    if not all(is_settled(ctime) for ctime in times[::2]):
        return None
    return Fingerprint(ordered, _digest(times), absent, others)
