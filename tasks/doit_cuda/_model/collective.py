"""What nccl-tests printed: one sweep over message sizes for each of its programs that ran."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .catalogue import NCCL_TESTS, UNNAMED_COLLECTIVE
from .gpu import Gpu


class Rank(NamedTuple):
    host: str
    device: int
    pci: str
    model: str
    #: NCCL_TESTS_SPLIT makes several groups, each of which runs the collective by itself.
    group: int = 0


class Row(NamedTuple):
    """One size, by the faster of its two runs, in place and out of place. The rates are in GB/s."""

    size: int
    algbw: float
    busbw: float


@dataclass
class Sweep:
    #: The program, such as "all_reduce_perf".
    test: str = UNNAMED_COLLECTIVE
    ranks: dict[int, Rank] = field(default_factory=dict)
    #: Someone has shortened the list of ranks.
    lacks_ranks: bool = False
    rows: list[Row] = field(default_factory=list)
    #: The program compared the data that arrived with what it should be.
    checks_data: bool = False
    has_wrong_data: bool = False
    #: Its closing lines are there.
    is_finished: bool = False
    #: The average is below NCCL_TESTS_MIN_BW.
    misses_own_minimum: bool = False
    #: The first error, with the node that reported it.
    error: str = ""
    has_network_error: bool = False
    #: These two show only with NCCL_DEBUG=INFO.
    uses_sockets: bool = False
    has_rdma: bool = False

    @property
    def nodes(self) -> frozenset[str]:
        return frozenset(rank.host for rank in self.ranks.values())

    @property
    def group(self) -> list[Rank]:
        """The ranks that the figures are of; none if the log does not list them all."""
        return [] if self.lacks_ranks else [rank for rank in self.ranks.values() if rank.group == 0]

    @property
    def peak(self) -> Row:
        return max(self.rows, key=lambda row: (row.busbw, row.size))

    @property
    def largest(self) -> Row:
        return max(self.rows, key=lambda row: (row.size, row.busbw))

    @property
    def has_result(self) -> bool:
        return bool(self.rows) and self.is_finished and not self.error


@dataclass
class Collectives:
    """A log's sweeps over one set of nodes."""

    sweeps: list[Sweep]
    version: str = ""
    #: Empty for a run over several nodes.
    host: str = ""
    benchmark: str = NCCL_TESTS

    @property
    def nodes(self) -> list[str]:
        return sorted({node for sweep in self.sweeps for node in sweep.nodes})

    def list_gpus(self, model: str) -> list[Gpu]:
        """`model` is for a log that names none."""
        cards = dict.fromkeys(rank._replace(group=0) for sweep in self.sweeps for rank in sweep.ranks.values())
        return [
            Gpu(index, card.model or model, card.pci, "" if self.host else card.host)
            for index, card in enumerate(cards)
        ]
