"""What is known of one run on one node, before it is judged. Live runs and saved logs both become this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .collective import Collectives
from .finding import Finding
from .machine import Machine
from .measurement import Measurement
from .output import Output
from .pair import Pair


@dataclass
class Metrics:
    """Figures that carry their own limits, and belong to no particular GPU."""

    benchmark: str
    measurements: list[Measurement] = field(default_factory=list)
    #: For each metric that gave no figure, why not.
    unread: dict[str, str] = field(default_factory=dict)
    #: How the program ended, if not well.
    mishap: str = ""
    host: str = ""


class Paths(NamedTuple):
    """One node's part in tests between pairs. It takes all the pairs to tell whom to blame, so that has been done."""

    benchmark: str
    pairs: Sequence[Pair]
    measurements: Sequence[Measurement]
    findings: Sequence[Finding]
    version: str = ""


class NoResults(NamedTuple):
    """The program never started, or the file cannot be read."""

    reasons: Sequence[Finding]
    benchmark: str = ""


class Observation(NamedTuple):
    #: None if only the driver was asked.
    results: Output | Metrics | Collectives | Paths | NoResults | None
    machine: Machine = Machine()
    #: What the reader or the launcher has to say of the run.
    remarks: Sequence[Finding] = ()
    #: For GPUs that nothing else names.
    model: str = ""
    #: We started the run ourselves.
    is_live: bool = False
    # The rest goes into the record as it is.
    host: str = ""
    time: str = ""
    source: str = ""
    settings: Mapping[str, Any] = {}
    hidden_gpus: int = 0
    batch: str = ""
