"""The kinds of finding that some decision rests on. Records and waivers hold these words, so they never change.

kinds.toml lists every kind, with its cause and what to do.
"""

from pathlib import Path
from typing import Any

CORRUPT_DATA = "corrupt data"
WRONG_RESULT = "wrong result"
ERRORS_COUNTED = "errors counted"
UNCORRECTABLE = "uncorrectable error"
REMAP_FAILED = "failed row remapping"
WORN_MEMORY = "worn memory"
RECOVERY_NEEDED = "recovery needed"
FABRIC = "NVLink fabric"
XID = "Xid"
LOST_GPU = "lost GPU"
#: Noise cannot explain these, so one run is enough.
CERTAIN = frozenset(
    {CORRUPT_DATA, WRONG_RESULT, ERRORS_COUNTED, UNCORRECTABLE, REMAP_FAILED, WORN_MEMORY, RECOVERY_NEEDED}
    | {FABRIC, XID, LOST_GPU}
)

SLOW_HOST_LINK = "slow host link"
SLOW_PAIR = "slow pair"
SLOW_PEER_LINKS = "slow peer links"
SLOW_PCIE_PEERS = "slow PCIe peers"
SLOW_MEMORY = "slow GPU memory"
SLOW_COMPUTE = "slow compute"
SLOWER_THAN_LIKE_NODES = "slower than like nodes"
SLOWER_THAN_IT_WAS = "slower than it was"
#: These show in every test that loads the same part.
SLOW = frozenset(
    {SLOW_HOST_LINK, SLOW_PAIR, SLOW_PEER_LINKS, SLOW_PCIE_PEERS, SLOW_MEMORY, SLOW_COMPUTE}
    | {SLOWER_THAN_LIKE_NODES, SLOWER_THAN_IT_WAS}
)

SLOW_NETWORK = "slow network link"
DEAD_NETWORK = "dead network link"
WRONG_DATA_OVER_NETWORK = "wrong data over the network"
TRANSPORT = "transport"
FEWER_ADAPTERS = "fewer adapters"
SOCKETS_BESIDE_RDMA = "sockets beside RDMA"
SLOW_COLLECTIVE = "slow collective"

PORT_DOWN = "port down"
SLOW_PORT = "slow port"
FLAPPING_PORT = "flapping port"
PORT_ERRORS = "port errors"
#: These open a fault on a port of an InfiniBand or RoCE adapter.
OF_A_PORT = frozenset({PORT_DOWN, SLOW_PORT, FLAPPING_PORT, PORT_ERRORS})
ODD_PORT = "odd port"

GPU_IN_USE = "GPU in use"
BUSY = "busy"
#: Another job has the GPUs, which says nothing of their health.
TAKEN_BY_A_JOB = frozenset({GPU_IN_USE, BUSY})

UNUSED_FLOOR = "unused floor"
BENCHMARK_ERROR = "benchmark error"
CONFIDENTIAL = "confidential"
FAULTS_UNREADABLE = "unreadable faults"
LOST_PEER_ACCESS = "lost peer access"
MEASURED_AGAIN = "measured again"
MISSING_GPU = "missing GPU"
NO_AFFINITY = "no affinity"
ODD_DRIVER = "odd driver"
ODD_VBIOS = "odd VBIOS"
STRAGGLER = "straggler"

#: In kinds.toml, this stands for the name of a metric of the user's.
ANY_METRIC = "METRIC"


def read_groups() -> list[dict[str, Any]]:
    """The groups of kinds.toml, each with its `title` and its list `kind`."""
    import msgspec  # a build with nothing to do loads this module, and must stay quick

    groups: list[dict[str, Any]] = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())["group"]
    return groups
