"""Runs one phase when the queue admits it, and again alone if it is killed."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from .dry_run import DryRun, Phase
from .history import Costs
from .launcher_setup import Setup
from .phase_queue import ALL_MEMORY, Place, Row
from .reports import Timing
from .spawn import Finished, run_captured
from .unsupported import Unsupported

# cicc also writes its input again in C, which nothing reads.
_NEVER_READ = (".cudafe1.gpu", ".cudafe1.c")


class Abandoned(Exception):
    """The phase is no longer needed, as an earlier one has ended the compile."""


def list_results(phase: Phase) -> list[str]:
    return [path for path in phase.outputs if not path.endswith(_NEVER_READ)]


class PhaseRunner:
    def __init__(self, setup: Setup, dry_run: DryRun, costs: Costs) -> None:
        self._setup, self._dry_run, self._costs = setup, dry_run, costs
        self._scratch = os.fsencode(dry_run.scratch)
        self.timings: list[Timing] = []
        #: While this is set, no more phases start.
        self.is_stopping = False

    def run(self, phase: Phase, chain_seconds: float, outcome: str = "ran") -> Finished:
        """`chain_seconds` is how long this phase and those that wait for it are expected to take."""
        _, memory = self._costs.expect(phase.tool, phase.name)
        finished = self._run_in_turn(phase, Row(self._dry_run.scratch, chain_seconds, memory), outcome)
        if finished.was_killed:
            finished = self._run_in_turn(phase, Row(self._dry_run.scratch, float("inf"), ALL_MEMORY), outcome)
        if finished.code < 0 or finished.was_killed:
            raise Unsupported(f"a signal ended {phase.name}")
        if not finished.code:
            self._costs.note(phase.name, finished)
        return finished._replace(stdout=self._as_kept(finished.stdout), stderr=self._as_kept(finished.stderr))

    def _run_in_turn(self, phase: Phase, row: Row, outcome: str) -> Finished:
        with Place(self._setup.queue, self._setup.cpus, self._setup.memory) as place:
            place.wait_for_turn(row)
            if self.is_stopping:
                raise Abandoned
            start = time.time()
            finished = run_captured(phase.words, self._dry_run.env)
        outcome = "killed" if finished.was_killed else outcome
        self.timings.append(Timing(phase.name, start, finished.seconds, finished.memory, outcome))
        return finished

    def _as_kept(self, text: bytes) -> bytes:
        """`nvcc --keep` has the intermediate files in the current folder, and names them without one."""
        return text.replace(self._scratch + b"/", b"")

    def read_results(self, phase: Phase) -> Sequence[bytes]:
        """Returns the phase's files, none of which names the scratch folder."""
        contents = []
        for path in list_results(phase):
            content = Path(path).read_bytes()
            if path.endswith(".stub.c"):  # its line markers hold its own name
                content = self._as_kept(content)
                Path(path).write_bytes(content)
            if self._scratch in content:
                raise Unsupported(f"the result of {phase.name} names its temporary files")
            contents.append(content)
        return contents
