"""The tests of nvbandwidth, the probe and nccl-tests: what each one loads, and its unit."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Link(Enum):
    HOST = auto()
    #: Each pair of GPUs, in a square matrix.
    PEER = auto()
    #: One GPU with all of its peers.
    FAN = auto()
    #: A GPU's own memory.
    LOCAL = auto()
    #: A GPU's SMs.
    COMPUTE = auto()
    HOST_MEMORY = auto()
    #: A GPU's way to other nodes, or the host's.
    NETWORK = auto()
    #: A pattern over many nodes, such as a broadcast.
    COLLECTIVE = auto()
    #: A test that is newer than this table, or a metric of the user's.
    UNKNOWN = auto()


class Test(NamedTuple):
    link: Link
    unit: str = "GB/s"
    both_ways: bool = False
    #: Many links are loaded at once, so they share what lies behind them.
    shared: bool = False
    pageable: bool = False
    to_host: bool = False
    multinode: bool = False
    #: It reads or writes each byte of a GPU's memory, where a copy does both.
    touches_once: bool = False
    #: "ce" for the copy engine, "sm" or "tma" for kernels.
    engine: str = ""
    #: Which of a both-ways test's three matrices this is, such as "read1" or "total".
    part: str = ""

    @property
    def latency(self) -> bool:
        return self.unit == "ns"

    @property
    def plain(self) -> bool:
        """One link, one way, by the copy engine from pinned memory: the figure that ceilings are known for."""
        return self.engine == "ce" and not (self.latency or self.both_ways or self.shared or self.pageable)

    @property
    def by_gpu(self) -> bool:
        """Whether its columns are the GPUs."""
        return self.link in (Link.HOST, Link.PEER, Link.FAN, Link.LOCAL, Link.COMPUTE, Link.NETWORK)

    def directions(self, release: tuple[int, ...]) -> int:
        """How many directions one cell adds up."""
        # Before v0.6 split it into three matrices, the peer test by kernels added both.
        added = self.link is Link.PEER and self.both_ways and self.engine == "sm" and not self.part and release < (0, 6)
        return 2 if added or self.part == "total" else 1


#: In a record, the benchmark of the probe; and that of `doit health` and of saved facts.
PROBE, HEALTH = "doit-cuda-probe", "doit-cuda-health"
NETWORK = "doit-cuda-network"
#: Our own checks of a node's GPUs.
BUILT_IN = (HEALTH, PROBE, "nvbandwidth")
#: Only these open and close faults.
OPEN_FAULTS = (*BUILT_IN, NETWORK)
MEMORY_CHECK, COMPUTE_BURN = "device_memory_check", "device_compute_burn"
NCCL_TESTS = "nccl-tests"
#: For a log that does not tell which program printed it.
UNNAMED_COLLECTIVE = "unnamed_collective"
#: The programs of nccl-tests. A figure's row is the number of its nodes, and its column that of its GPUs.
COLLECTIVES = (
    *("all_reduce_perf", "all_gather_perf", "reduce_scatter_perf", "alltoall_perf", "alltoallv_perf", "sendrecv_perf"),
    *("broadcast_perf", "reduce_perf", "gather_perf", "scatter_perf", "hypercube_perf", UNNAMED_COLLECTIVE),
)
_CHECKS = {
    **dict.fromkeys(COLLECTIVES, Test(Link.COLLECTIVE, shared=True)),
    MEMORY_CHECK: Test(Link.LOCAL, touches_once=True),
    "device_compute_check": Test(Link.COMPUTE, "TFLOP/s"),
    COMPUTE_BURN: Test(Link.COMPUTE, "TFLOP/s"),
    **dict.fromkeys(("nccl_send", "nccl_receive", "tcp_send", "tcp_receive"), Test(Link.NETWORK, shared=True)),
    **dict.fromkeys(("nccl_all_reduce", "tcp_ring"), Test(Link.COLLECTIVE, shared=True)),
}
_TESTS = {
    "host_to_device_memcpy": Test(Link.HOST),
    "device_to_host_memcpy": Test(Link.HOST, to_host=True),
    "host_to_device_bidirectional_memcpy": Test(Link.HOST, both_ways=True),
    "device_to_host_bidirectional_memcpy": Test(Link.HOST, both_ways=True, to_host=True),
    "host_to_device_pageable_memcpy": Test(Link.HOST, pageable=True),
    "device_to_host_pageable_memcpy": Test(Link.HOST, pageable=True, to_host=True),
    "host_to_all_memcpy": Test(Link.HOST, shared=True),
    "all_to_host_memcpy": Test(Link.HOST, shared=True, to_host=True),
    "host_to_all_bidirectional_memcpy": Test(Link.HOST, both_ways=True, shared=True),
    "all_to_host_bidirectional_memcpy": Test(Link.HOST, both_ways=True, shared=True, to_host=True),
    "host_device_latency": Test(Link.HOST, "ns"),
    "device_to_device_memcpy_read": Test(Link.PEER),
    "device_to_device_memcpy_write": Test(Link.PEER),
    "device_to_device_bidirectional_memcpy_read": Test(Link.PEER, both_ways=True),
    "device_to_device_bidirectional_memcpy_write": Test(Link.PEER, both_ways=True),
    "device_to_device_latency": Test(Link.PEER, "ns"),
    "all_to_one_read": Test(Link.FAN, shared=True),
    "all_to_one_write": Test(Link.FAN, shared=True),
    "one_to_all_read": Test(Link.FAN, shared=True),
    "one_to_all_write": Test(Link.FAN, shared=True),
    "device_to_device_all_from_one_read": Test(Link.FAN, shared=True),
    "device_to_device_all_to_one_write": Test(Link.FAN, shared=True),
    "device_local_copy": Test(Link.LOCAL),
    "device_local_read": Test(Link.LOCAL, touches_once=True),
    "device_local_write": Test(Link.LOCAL, touches_once=True),
    "bisect_write": Test(Link.COLLECTIVE),
    "device_to_device_broadcast_all_to_all": Test(Link.COLLECTIVE, shared=True),
    "device_to_device_broadcast_one_to_all": Test(Link.COLLECTIVE, shared=True),
    "host_memcpy": Test(Link.HOST_MEMORY),
}
_NAME = re.compile(
    r"(?P<multinode>multinode_)?(?P<row>.*?)(?:_(?P<engine>ce|sm|tma))?(?:_(?P<part>(?:read|write)[12]|total))?"
)


@lru_cache(maxsize=1024)
def lookup(name: str) -> Test:
    """A test, or one of its matrices, by its full name: a row of the table, the engine, and the part."""
    if name in _CHECKS:
        return _CHECKS[name]
    found = _NAME.fullmatch(name)
    if not found or found["row"] not in _TESTS:
        return Test(Link.UNKNOWN)
    test = _TESTS[found["row"]]
    return test._replace(multinode=bool(found["multinode"]), engine=found["engine"] or "", part=found["part"] or "")


def test_of(matrix: str) -> str:
    """The name that `tests=` takes."""
    part = lookup(matrix).part
    return matrix.removesuffix(f"_{part}") if part else matrix


def parts_of(test: str) -> list[str]:
    """The names of the three matrices that a both-ways test between GPUs prints."""
    way = "write" if "write" in test else "read"
    return [f"{test}_{way}1", f"{test}_{way}2", f"{test}_total"]


def _engines(test: Test) -> list[str]:
    if test.latency:
        return ["sm"]
    return ["sm", "tma"] if test.link is Link.LOCAL else ["ce", "sm", "tma"]


def names() -> list[str]:
    """Every name that a test or one of its matrices may have."""
    found = ["device_local_copy", "host_memcpy", *_CHECKS]
    for row, test in _TESTS.items():
        scopes = ["", "multinode_"] if row.startswith(("device_to_device", "bisect")) else [""]
        for name in (f"{scope}{row}_{engine}" for engine in _engines(test) for scope in scopes):
            found.append(name)
            if test.both_ways:
                found += parts_of(name)
    return found
