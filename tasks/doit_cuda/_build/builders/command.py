"""A recipe that gives its own commands. A command runs again only if something that it read has changed."""

from ..._core.log import Log
from .. import placeholders
from ..observed_run import ObservedRun
from ..placeholders import JOBS
from .builder import Builder


class Commands(Builder):
    def describe(self) -> object:
        return placeholders.fill_commands(self.build)

    def compile(self, run: ObservedRun, log: Log) -> None:
        budget = self.build.plan.budget
        placeholders.note_single_architecture(self.build, log)
        for command in placeholders.fill_commands(self.build):
            is_parallel = any(JOBS in word for word in command)
            with budget.claim(most=placeholders.count_jobs(self.build) if is_parallel else 1) as jobs:
                words = [word.replace(JOBS, str(jobs)) for word in command]
                run.run(words, self.working_dir, known_as=command)
