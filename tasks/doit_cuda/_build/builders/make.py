"""A project with a Makefile."""

import re
import shutil

from ..._core.errors import Error
from ..._core.log import Log
from .. import placeholders
from ..observed_run import ObservedRun
from .builder import Builder


class Make(Builder):
    def _list_arguments(self) -> list[str]:
        variables = placeholders.fill_defines(self.build, true="1", false="0", separator=" ")
        return [*map("=".join, variables.items()), *self.build.recipe.targets]

    def describe(self) -> object:
        return self._list_arguments()

    def compile(self, run: ObservedRun, log: Log) -> None:
        if not shutil.which("make", path=run.env["PATH"]):
            raise Error("make was not found.", "Install the make package, or check PATH.")
        placeholders.note_single_architecture(self.build, log)
        command, budget = ["make", *self._list_arguments()], self.build.plan.budget
        with budget.claim(most=budget.jobs) as jobs:
            result = run.attempt(command, self.working_dir, {"MAKEFLAGS": run.env.get("MAKEFLAGS", f"-j{jobs}")})
        if result.code:
            advice = 'If its Makefile cannot run in parallel, set env = { MAKEFLAGS = "-j1" }.'
            may_be_a_race = jobs > 1 and re.search("No such file|needed by|cannot find", result.text)
            raise log.make_error(command, result, f"cannot build {self.build.name}", advice if may_be_a_race else "")
