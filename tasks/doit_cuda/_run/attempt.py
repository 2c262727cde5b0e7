"""One start of a benchmark on one node, as it comes back and before anyone reads it."""

import signal
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._core.process import Cut, Result
from .._model.finding import Finding
from .._model.machine import Machine
from .._model.observation import Paths

OUTPUT_LIMIT = 8 << 20
NO_OUTPUT = Result(0, b"", b"")


class Attempt(NamedTuple):
    result: Result
    #: In seconds since 1970.
    started: float
    timeout: float
    machine: Machine = Machine()
    #: More files to keep than the output, by their endings.
    attachments: Mapping[str, bytes] = {}
    #: Why the program never started. `result` is then whatever was said instead.
    obstacles: Sequence[Finding] = ()
    #: How many of the node's GPUs were kept from the program, and what the transport has to say of that.
    hidden_gpus: int = 0
    remarks: Sequence[Finding] = ()
    #: For a test of the network, whose `result` is only kept: the node's part in it.
    paths: Paths | None = None

    @property
    def failed_to_set_affinity(self) -> bool:
        result = self.result
        if self.obstacles or result.cut or not result.code:
            return False
        complaint = result.stderr[-4096:] + result.stdout[-4096:]
        return b"affinity" in complaint.lower() or b"HandleByUUID" in complaint

    @property
    def mishap(self) -> str:
        """How the program ended, if not well."""
        result = self.result
        if result.cut is Cut.TIMEOUT:
            return (
                f"it was stopped at the timeout of {self.timeout:g} s. "
                "A bad link can hang it; if the machine is only slow, raise timeout="
            )
        if result.cut:
            return f"it was stopped after printing more than {OUTPUT_LIMIT >> 20} MiB"
        if result.code < 0:
            return f"it crashed ({signal.strsignal(-result.code) or result.code})"
        return f"it exited with code {result.code}: {result.complaint}" if result.code else ""
