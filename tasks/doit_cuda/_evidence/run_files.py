"""The names of the files that our own runs leave: TIME-HOST-RANDOM, and an ending."""

import os
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from .._core import fs

#: STEM.again.json is the repeat of STEM.json. STEM.fleet.json adds what a later run of other nodes showed.
#: So of a run's records, that with the longest name is final.
AGAIN, REVISED = ".again", ".fleet"
_NAME = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)_\d{6}Z-(?P<host>[^.]*?)(?:-[0-9a-f]{6})?(?P<ending>\..*)")
_OUR_ENDING = re.compile(r"(\.again|\.fleet)?\.(json|txt|stderr|xml|facts|load\.(xml|csv)|after|affinity)")
_PREFERENCE = {"json": 3, "txt": 2, "xml": 1}


class RunFile(NamedTuple):
    #: The path less its ending, which all the files of a run share.
    stem: str
    time: str
    host: str
    #: Such as ".json" or ".again.load.xml".
    ending: str

    @property
    def is_ours(self) -> bool:
        """Users keep notes beside a run, under the run's name."""
        return bool(_OUR_ENDING.fullmatch(self.ending))


def host_in_names(host: str) -> str:
    return fs.safe_name(host).replace(".", "_")


def new_stem(host: str) -> str:
    """Sorts by time, and is unique even among nodes that share the folder and a name."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{moment}_{microseconds:06d}Z-{host_in_names(host)}-{os.urandom(3).hex()}"


def parse(path: str) -> RunFile | None:
    """None for a name that is not ours."""
    if not (found := _NAME.fullmatch(path, path.rfind("/") + 1)):
        return None
    moment = "{}-{}-{}T{}:{}:{}Z".format(*found.groups())
    return RunFile(path[: found.start("ending")], moment, found["host"], found["ending"])


def host_of(path: str) -> str:
    return ours.host if (ours := parse(path)) else ""


def one_for_each_run(paths: Iterable[str]) -> list[str]:
    """A run's final record or, if it was cut off before it had a record, its raw output. Other files all stay."""
    chosen: dict[str, tuple[int, int, str]] = {}
    others = []
    for path in paths:
        if ours := parse(path):
            candidate = (_PREFERENCE.get(ours.ending.rpartition(".")[2], 0), len(path), path)
            chosen[ours.stem] = max(candidate, chosen.get(ours.stem, candidate))
        else:
            others.append(path)
    return sorted([*others, *(path for _, _, path in chosen.values())])
