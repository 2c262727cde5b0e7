"""A project with a Makefile."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator

from ..._core.errors import Error
from ..._core.log import Log
from .. import values
from ..ledger import Ledger
from ..watch import Watch
from .copy import InCopy

_JOB = "make"


class Make(InCopy):
    def _arguments(self) -> list[str]:
        variables = values.defines(self.build, true="1", false="0", separator=" ")
        # Without this, a target whose recipe failed in its second line would count as made.
        return ["--eval=.DELETE_ON_ERROR:", *map("=".join, variables.items()), *self.build.recipe.targets]

    def description(self) -> object:
        return [self._arguments(), self.build.recipe.subdir, values.own_environment(self.build)]

    def run(self, watch: Watch, log: Log, ledger: Ledger) -> Iterator[str]:
        if not shutil.which("make", path=watch.env["PATH"]):
            raise Error("make was not found.", "Install the make package, or check PATH.")
        values.note_one_architecture(self.build, log)
        command, budget = ["make", *self._arguments()], self.build.plan.budget
        with budget.claim(most=budget.jobs) as jobs:
            result = watch.run(_JOB, command, self.folder, {"MAKEFLAGS": watch.env.get("MAKEFLAGS", f"-j{jobs}")})
        if result.code:
            advice = 'If its Makefile cannot run in parallel, set env = { MAKEFLAGS = "-j1" }.'
            may_be_a_race = jobs > 1 and re.search("No such file|needed by|cannot find", result.text)
            raise log.failure(command, result, f"cannot build {self.build.name}", advice if may_be_a_race else "")
        yield _JOB

    def show_known_inputs(self, watch: Watch) -> None:
        watch.run(_JOB, ["make", "--dry-run", *self._arguments()], self.folder)
