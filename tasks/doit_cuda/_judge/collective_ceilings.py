"""The bus bandwidth that a collective can reach on the GPUs that a log lists."""

from collections import Counter
from typing import NamedTuple

from .._model.collective import Sweep
from . import gpu_models
from .gpu_models import Model

#: Of NVLink. Four or more healthy GPUs reach 75% and more; two reach as little as 62%.
NVLINK, NVLINK_OF_FEW = 0.55, 0.45
#: Of PCIe. A ring that crosses sockets, or goes through the host's memory, is many times slower than the link.
PCIE = 0.04
#: Of one adapter for each GPU. A log does not show the adapters, and healthy servers have as little as a quarter.
NETWORK = 0.2
#: These cross more of the network's switches, or use fewer of an adapter's queues, and may get this share of that.
ALLTOALL, SENDRECV = 1 / 2, 1 / 3
#: In GB/s, the adapter that goes with a GPU of each PCIe generation. A GPU beside a Grace CPU has no generation.
_ADAPTERS = {0: 50.0, 3: 12.5, 4: 25.0, 5: 50.0, 6: 100.0}
#: These run in rings or trees, which use all of a node's adapters at once.
_RINGS = ("all_reduce_perf", "all_gather_perf", "reduce_scatter_perf", "broadcast_perf", "reduce_perf")
#: One rank or one link bounds these, in a way that depends on the options.
_WITHOUT_CEILING = ("gather_perf", "scatter_perf", "hypercube_perf", "alltoallv_perf")


class Reach(NamedTuple):
    #: In GB/s. Healthy runs exceed it where switches reduce, or where there are only two nodes.
    ceiling: float = 0
    #: A peak below this is slow.
    least: float = 0
    #: What carries the ceiling or, if there is none, why it is not known.
    basis: str = ""
    is_network: bool = False


def find(sweep: Sweep, given_model: str) -> Reach:
    """`given_model` is for a log that names no GPU."""
    ranks = sweep.group
    names = {rank.model or given_model for rank in ranks}
    if not ranks:
        return Reach(basis="the log does not list all its ranks")
    if len(set(ranks)) < len(ranks):
        return Reach(basis="several ranks share a GPU")
    if sweep.test in _WITHOUT_CEILING:
        return Reach(basis="no ceiling is known for this collective")
    model = gpu_models.lookup(min(names))
    if len(names) > 1 or not (model.knows_fabric and model.host) or model.vgpu or model.mig:
        return Reach(basis=f"the links of {' and '.join(sorted(names)) or 'unnamed GPUs'} are not known")
    on_each_node = Counter(rank.host for rank in ranks)
    if len(on_each_node) == 1:
        return _within_node(sweep, model, len(ranks))
    if not model.soldered:
        return Reach(basis="PCIe cards come with any kind of network, and the log does not show it")
    return _between_nodes(sweep, model, len(ranks), min(on_each_node.values()))


def _within_node(sweep: Sweep, model: Model, gpus: int) -> Reach:
    is_whole_mesh = model.fabric == "mesh" and gpus == 8 and sweep.test in _RINGS
    if model.fabric == "switch" or is_whole_mesh:
        # With no switch, each pair has a third of the links, and sendrecv loads only those between neighbours.
        peers = gpus - 1 if sweep.test in (*_RINGS, "alltoall_perf") else 1
        wired = peers / 3 if model.board_of_four and gpus <= 4 else 1
        return Reach(model.nvlink, model.nvlink * wired * (NVLINK if gpus >= 4 else NVLINK_OF_FEW), "NVLink")
    if model.nvlink and sweep.peak.busbw > model.pcie:
        return Reach(model.nvlink, PCIE * model.pcie, "NVLink")
    return Reach(model.pcie, PCIE * model.pcie, "PCIe")


def _between_nodes(sweep: Sweep, model: Model, gpus: int, on_a_node: int) -> Reach:
    ceiling = adapter = _ADAPTERS.get(model.pcie_generation, _ADAPTERS[0])
    share = SENDRECV
    if sweep.test in _RINGS:
        ceiling, share = min(adapter * on_a_node, model.nvlink), 1
    elif sweep.test == "alltoall_perf":  # what a GPU sends within its node costs no time
        ceiling, share = adapter * (gpus - 1) / (gpus - on_a_node), ALLTOALL
    least = NETWORK * share * ceiling
    if model.c2c and sweep.peak.busbw > 2 * ceiling:  # a rack whose NVLink joins the nodes
        return Reach(model.nvlink, least, "NVLink")
    return Reach(round(ceiling, 1), least, f"a {8 * adapter:g} Gbit/s adapter for each GPU", is_network=True)
