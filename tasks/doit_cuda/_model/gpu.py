"""A GPU, and what the driver says of it. These are part of a record, so keys may be added and never changed."""

from collections.abc import Sequence

import msgspec

#: An idle MPS server is listed as a compute process, but does no work of its own. Its clients are listed apart.
MPS_SERVER = "nvidia-cuda-mps-server"


class Health(msgspec.Struct, omit_defaults=True):
    """A GPU's counters and states, at the end of a run. None stands for an answer that the driver did not give."""

    ecc: bool | None = None
    #: Whether the card ships with ECC on. It is asked only where ECC is off.
    ecc_by_default: bool | None = None
    #: ECC errors since the driver was loaded or the GPU was reset.
    corrected: int | None = None
    uncorrected: int | None = None
    lifetime_uncorrected: int | None = None
    sram_worn: bool | None = None
    unrepairable: bool | None = None
    #: Of a memory channel or a TPC.
    repair_pending: bool | None = None
    #: For corrected errors, and for uncorrectable ones.
    rows_remapped: int | None = None
    rows_remapped_uncorrectable: int | None = None
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    pages_retired: int | None = None
    retirement_pending: bool | None = None
    #: What the driver asks for, such as "none" or "drain and reset".
    recovery: str | None = None
    #: "thermal", "power brake" or "hardware", if seen at any time in the run.
    slowdowns: list[str] = []
    #: In degrees Celsius. The margin is what is left below the highest operating temperature.
    temperature: int | None = None
    memory_temperature: int | None = None
    temperature_margin: int | None = None
    memory_temperature_limit: int | None = None
    #: In watts.
    power_limit: int | None = None
    default_power_limit: int | None = None
    requested_power_limit: int | None = None
    pcie_replays: int | None = None
    nvlink_crc_errors: int | None = None
    nvlink_replays: int | None = None
    nvlink_recoveries: int | None = None
    #: From Blackwell on: packets that were malformed, dropped or received wrong, and errors of symbols or integrity.
    nvlink_packet_errors: int | None = None
    #: From Blackwell on: the errors that the link's own correction could not mend.
    nvlink_effective_errors: int | None = None
    #: "completed", or what is amiss.
    fabric: str | None = None
    #: The errors that the driver gave in place of a counter, such as "GPU requires reset".
    errors: list[str] = []
    #: By how much each counter rose in the `seconds` of the run.
    risen: dict[str, int] = {}
    seconds: float = 0
    #: The same from the node's last check to the start of this run.
    risen_between: dict[str, int] = {}
    seconds_between: float = 0
    #: `uncorrected` is what it was when someone resolved its fault.
    uncorrected_resolved: bool = False
    #: Samples from a burn: seconds, MHz, watts and degrees.
    load: list[list[int]] = []


class Facts(msgspec.Struct, omit_defaults=True):
    """What the driver said of a GPU. None stands for an answer that it did not give."""

    #: Under load, as an idle link drops to Gen1.
    pcie_generation: int | None = None
    #: The best that this GPU and this host have in common.
    pcie_max_generation: int | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    nvlinks: int | None = None
    #: Other processes on the GPU, such as "python (pid 4242)".
    processes: list[str] = []
    mig: bool | None = None
    confidential: bool | None = None
    #: The GPU is in a virtual machine.
    virtual: bool | None = None
    #: In GB/s, from the width of its bus and its highest clock.
    memory_bandwidth: float | None = None
    health: Health | None = None


class Gpu(msgspec.Struct, omit_defaults=True):
    """A GPU, numbered as the benchmark numbers it."""

    #: The GPU's number in this run.
    index: int
    #: The model, as the driver names it.
    name: str
    #: The PCI address.
    pci: str = ""
    #: The GPU's node, in a run over several nodes.
    host: str = ""
    #: What the driver said: the PCIe link, the NVLinks, other processes and, under `health`, the counters.
    facts: Facts | None = None
    #: As nvidia-smi prints it.
    uuid: str = ""
    #: As printed on the card.
    serial: str = ""
    #: The GPU's place on the board, as printed there.
    module: int | None = None
    #: The version of the VBIOS.
    vbios: str = ""
    #: The driver's number for the GPU, where that is not `index`, as under `CUDA_VISIBLE_DEVICES`.
    number: int | None = None

    @property
    def health(self) -> Health | None:
        return self.facts.health if self.facts else None

    @property
    def identity(self) -> str:
        """What the GPU is known by wherever it is; "" if the driver gave nothing. Some cards give a serial of zeros."""
        return self.serial if self.serial.strip("0") else self.uuid

    @property
    def card(self) -> "Gpu":
        """The GPU apart from any run: with the driver's number, and no facts."""
        index = self.index if self.number is None else self.number
        return msgspec.structs.replace(self, index=index, number=None, facts=None)

    def is_called(self, name: str) -> bool:
        return name in (str(self.card.index), self.serial, self.uuid)

    def is_same_card(self, other: "Gpu") -> bool:
        """The GPUs of some boards share a serial, so the UUIDs must not differ either."""
        pairs = [(self.serial.strip("0"), other.serial.strip("0")), (self.uuid, other.uuid)]
        known = [own == others for own, others in pairs if own and others]
        return bool(known) and all(known)

    @property
    def users(self) -> str:
        """The other processes on this GPU."""
        return ", ".join(self.facts.processes[:5]) if self.facts else ""

    def __str__(self) -> str:
        place = " ".join(filter(None, [self.host, self.pci]))
        return f"GPU {self.index} ({place})" if place else f"GPU {self.index}"


def name_gpus(gpus: Sequence[Gpu]) -> str:
    """Such as "GPU 0, GPU 1 and GPU 3"."""
    if len(gpus) == 1:
        return str(gpus[0])
    if len(gpus) > 4:
        return f"{len(gpus)} GPUs ({gpus[0]}, {gpus[1]} and others)"
    return f"{', '.join(map(str, gpus[:-1]))} and {gpus[-1]}"
