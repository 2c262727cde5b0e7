"""A recipe that gives its own commands. One runs again only if something that it read has changed."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.log import Log
from ..._trace.jobs import COMMAND
from .. import values
from ..ledger import Ledger
from ..watch import Watch
from .copy import InCopy


class Commands(InCopy):
    def description(self) -> object:
        return [values.commands(self.build), self.build.recipe.subdir, values.own_environment(self.build)]

    def run(self, watch: Watch, log: Log, ledger: Ledger) -> Iterator[str]:
        budget = self.build.plan.budget
        values.note_one_architecture(self.build, log)
        for number, command in enumerate(values.commands(self.build)):
            if ledger.is_finished(job := f"{COMMAND}{number}"):
                continue
            with budget.claim(most=budget.jobs if values.JOBS in " ".join(command) else 1) as jobs:
                words = [word.replace(values.JOBS, str(jobs)) for word in command]
                result = watch.run(job, words, self.folder)
            if result.code:
                raise log.failure(words, result, f"cannot build {self.build.name}")
            yield job

    def show_known_inputs(self, watch: Watch) -> None:
        """Commands know of none."""
