"""What a live test of the network finds besides its pairs."""

from collections.abc import Mapping
from typing import NamedTuple

from .pair import Outcome

SOCKETS = "Socket"


class Route(NamedTuple):
    """The way that one GPU's data took to other nodes."""

    #: NCCL's word for it, such as "IB" or "Socket"; or "TCP" without NCCL.
    transport: str
    #: An RDMA adapter, or a network interface.
    adapter: str = ""
    #: The adapter read the GPU's memory itself, by GPUDirect RDMA.
    is_direct: bool = False


class LastCollective(NamedTuple):
    """The one test of all good nodes together."""

    outcome: Outcome
    cause: str
    #: GB/s for each node that took part, or 0.
    rates: Mapping[str, float]
