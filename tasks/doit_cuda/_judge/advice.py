"""What to do about a slow part. A cause is named only where the driver's facts show it."""

from .limits import NEWEST_HOST, Part
from .server import Server
from .slow_links import Basis, SlowLink

NVLINKS = "check `nvidia-smi nvlink -s` and the fabric manager's log"
PEER_ACCESS = "check `nvidia-smi topo -p2p r`, the kernel log for Xid errors, and the ACS and IOMMU settings"
_BY_PART = {
    Part.MEMORY: "check its clocks, temperature and ECC errors with `nvidia-smi -q`",
    Part.COMPUTE: "check its clocks, power limit and temperature with `nvidia-smi -q`",
    Part.SWITCH: NVLINKS,
    Part.MESH: "check `nvidia-smi nvlink -s` against `nvidia-smi topo -m`",
    Part.BRIDGE: "check `nvidia-smi nvlink -s`, and that every bridge is fitted and seated",
    Part.PCIE_PATH: "check the path with `nvidia-smi topo -m`, and whether ACS or the IOMMU sends it through the CPU",
}


def for_slow_link(server: Server, slow: SlowLink) -> str:
    index = slow.ends[0]
    if slow.link_class.part is Part.HOST_LINK:
        return _host_link(server, slow)
    up, full = server.facts[index].nvlinks, server.models[index].nvlinks
    if slow.link_class.part is Part.SWITCH and len(slow.ends) == 1 and up is not None and up < full:
        return f"{up} of its {full} NVLinks are up; reset the GPU, then have the board serviced"
    return _BY_PART[slow.link_class.part]


def _repair(server: Server, index: int, for_a_card: str) -> str:
    if server.facts[index].virtual or server.models[index].vgpu:
        return "this is a virtual machine, so ask whoever runs its host"
    return "restart the machine, then have the board serviced" if server.models[index].soldered else for_a_card


def _host_link(server: Server, slow: SlowLink) -> str:
    index = slow.ends[0]
    model, facts = server.models[index], server.facts[index]
    lanes = min(model.pcie_lanes or 16, facts.pcie_max_width or 16)
    if not server.machine.cpu_affinity:
        return "with no CPU affinity a far NUMA node may be the cause; measure again where affinity can be set"
    if not slow.link_class.matrix.meaning.plain:
        return "this test does not show that the link is at fault; check NUMA binding, and other work on the host"
    if model.c2c:
        return "check NUMA binding and other work on the Grace CPU, then have the board serviced"
    if model.vgpu:
        return f"a vGPU shares its link with other tenants; {_repair(server, index, '')}"
    if facts.pcie_width and facts.pcie_width < lanes:
        reseat = "reseat the card" if slow.basis is Basis.LIKE else "if its slot has more lanes, reseat the card"
        return f"the link runs at x{facts.pcie_width} of x{lanes}; {_repair(server, index, reseat)}"
    generation = facts.pcie_generation or facts.pcie_max_generation
    newest = min(model.pcie_generation, int(NEWEST_HOST.value)) or facts.pcie_max_generation
    if generation and newest and generation < newest:
        if generation == facts.pcie_max_generation:
            repair = _repair(server, index, "check the slot and the BIOS")
            return f"the host offers Gen{generation} of Gen{newest}; {repair}"
        repair = _repair(server, index, "check the riser and the BIOS")
        return f"the link runs at Gen{generation} of Gen{newest}; {repair}"
    if facts.pcie_width and facts.pcie_generation:
        return (
            f"its own link is whole (Gen{facts.pcie_generation} x{facts.pcie_width}), so look above it: "
            "a PCIe switch's uplink, NUMA binding, or other work on the host"
        )
    return "look at the link's width and generation under load with `nvidia-smi -q`, and for other work on the host"
