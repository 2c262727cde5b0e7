"""The products that lay in the user's source before our first build. make would take them for up to date.

CMake and Meson build a `path` in place, and these files are the user's. So they keep their times, and the observer
shows make an old time for them.
"""

import os
from functools import cached_property

from .._trace.inputs import TRACKED, Input, Kind, Snapshot
from .._trace.jobs import Job
from . import strays
from .build_folder import COMPILED_ENDINGS
from .plan import Build
from .sources.users_files import is_compiled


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
        if path.endswith(COMPILED_ENDINGS) or path in self._rewritten or path in self._outputs_of_custom_commands:
            return True
        if not (os.access(path, os.R_OK) and is_compiled(path, or_ptx=True)):
            return False
        tracking = Input(Kind.TRACKING, path)
        job.inputs.add(tracking)
        return self._now.state(tracking) != TRACKED
