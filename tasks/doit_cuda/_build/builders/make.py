"""A project with a Makefile."""

from ..._core.log import Log
from .. import placeholders
from ..observed_run import ObservedRun
from .builder import Builder
from .drivers import run_make


class Make(Builder):
    def _list_arguments(self) -> list[str]:
        variables = placeholders.fill_defines(self.build, true="1", false="0", separator=" ")
        return [*map("=".join, variables.items()), *self.build.recipe.targets]

    def describe(self) -> object:
        return self._list_arguments()

    def compile(self, run: ObservedRun, log: Log) -> None:
        placeholders.note_single_architecture(self.build, log)
        run_make(self.build, run, log, self.working_dir, self._list_arguments())
