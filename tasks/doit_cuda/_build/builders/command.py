"""A recipe that gives its own commands. A command runs again only if something that it read has changed."""

from ..._core.log import Log
from .. import placeholders
from ..job_graph import COMMAND
from ..observed_run import ObservedRun
from ..placeholders import JOBS
from .builder import Builder


class Commands(Builder):
    def describe(self) -> object:
        return placeholders.fill_commands(self.build)

    def compile(self, run: ObservedRun, log: Log) -> None:
        budget = self.build.plan.budget
        placeholders.note_single_architecture(self.build, log)
        for number, command in enumerate(placeholders.fill_commands(self.build)):
            job = f"{COMMAND}{number}"
            if job in run.finished_jobs:
                continue
            is_parallel = any(JOBS in word for word in command)
            with budget.claim(most=budget.jobs if is_parallel else 1) as jobs:
                run.run(job, [word.replace(JOBS, str(jobs)) for word in command], self.working_dir)
