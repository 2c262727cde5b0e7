"""The products that lay in the user's source before our first build. make would take them for up to date.

CMake and Meson build a `path` in place, and these files are the user's. So they keep their times, and the observer
shows make an old time for them.
"""

import os
from collections.abc import Callable
from functools import cached_property

from .._trace.inputs import TRACKED, Input, Kind, Snapshot
from .._trace.jobs import Job
from . import strays
from .plan import Build
from .sources.users_files import is_compiled

_COMPILED_ENDINGS = (".o", ".fatbin", ".gch", ".pch")


def is_compiled_by_hand(path: str, is_shipped: Callable[[str], bool]) -> bool:
    """`is_shipped` is asked only if its answer decides, as that answer becomes an input of the build."""
    if path.endswith(_COMPILED_ENDINGS):
        return True
    return os.access(path, os.R_OK) and is_compiled(path, or_ptx=True) and not is_shipped(path)


class HandBuilt:
    def __init__(self, build: Build) -> None:
        self._build, self._now = build, Snapshot(build.project)
        self._real_source = os.path.realpath(build.source)
        self._rewritten = set(strays.list_written(build, "build"))

    @cached_property
    def _outputs_of_custom_commands(self) -> set[str]:
        """Ninja runs every custom command, so CMake's Makefiles must too."""
        rules = self._build.configured_dir / "CMakeFiles/CMakeRuleHashes.txt"
        lines = os.fsdecode(rules.read_bytes()).splitlines() if rules.exists() else []
        return {os.path.realpath(self._build.build_dir / line.partition(" ")[2]) for line in lines}

    def is_product(self, path: str, job: Job) -> bool:
        """`job` is the one that asks, and gains the inputs on which the answer rests."""
        if not path.startswith(f"{self._real_source}/") or path.startswith(f"{self._build.project.work}/"):
            return False
        is_output = path in self._rewritten or path in self._outputs_of_custom_commands
        return is_output or is_compiled_by_hand(path, lambda path: self._is_shipped(path, job))

    def _is_shipped(self, path: str, job: Job) -> bool:
        tracking = Input(Kind.TRACKING, path)
        job.inputs.add(tracking)
        return self._now.state(tracking) == TRACKED
