"""What the driver and the kernel say of one machine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .gpu import Gpu
from .port import Port

FALLEN_OFF_THE_BUS = 79
#: These stand for lines with no Xid: those of a GPU that the driver cannot start, and those that we do not know.
NOT_STARTED, UNKNOWN_LINE = -1, -2


class Xid(NamedTuple):
    """An error that the driver wrote to the kernel log."""

    code: int
    #: "" if the line names no GPU.
    pci: str
    text: str
    #: It is an NVSwitch's SXid.
    of_switch: bool = False
    #: The log goes on to a boot, or to a new start of the driver.
    before_restart: bool = False
    in_run: bool = False
    #: The log holds a restart, whose stamp does not show that it came later.
    has_doubtful_restart: bool = False
    #: The seconds from the boot to the line, if its stamp gives them.
    uptime: float | None = None
    #: It came before a fault of its device was closed, or before this GPU was first seen at that address.
    is_settled: bool = False
    before_swap: bool = False


class Nvlinks(NamedTuple):
    """The lines of one GPU in `nvidia-smi nvlink -s`."""

    #: In GB/s, by link; 0 for a link that is down.
    rates: Mapping[int, float]
    #: It is sure that a link with no line is down.
    is_whole: bool

    @property
    def up(self) -> int:
        return sum(rate > 0 for rate in self.rates.values())


class Machine(NamedTuple):
    """From NVML or from saved text. A field at its default means that nothing is known."""

    #: With the driver's facts. A run may have seen only some of them.
    gpus: Sequence[Gpu] = ()
    driver: str = ""
    #: The model of each GPU that the driver counts, hidden ones too; "" for a GPU that it cannot name.
    names: Sequence[str] = ()
    #: The GPUs that have fallen off the bus, as the driver names them.
    lost: Sequence[str] = ()
    #: It is known that no variable hid a GPU from the run.
    nothing_hidden: bool = False
    cpu_affinity: bool = True
    #: None if the kernel log was not read.
    xids: Sequence[Xid] | None = None
    #: Why some of what the driver printed gave no facts, in sentences.
    gaps: Sequence[str] = ()
    #: The question to which the driver gave no answer, and the errors that it gave for others.
    hang: str = ""
    errors: Sequence[str] = ()
    #: What the saved forms hold, of counters.TOPICS. It is None for a live answer, which holds all that the GPU has.
    shown: frozenset[str] | None = None
    #: How many GPUs nvidia-smi counted and did not list.
    unlisted: int = 0
    #: The addresses that nvidia-smi named in a warning.
    bad_inforoms: Sequence[str] = ()
    #: By UUID, if nvidia-smi listed them.
    nvlinks: Mapping[str, Nvlinks] = {}
    #: The ports of its InfiniBand and RoCE adapters.
    ports: Sequence[Port] = ()
    #: For a live run: the kernel has no ports but those.
    lists_all_ports: bool = False
    #: The PCI addresses of all RDMA adapters, also of those that another network namespace holds.
    rdma_addresses: Sequence[str] = ()
    #: The driver answered, and has no GPU at all.
    has_no_gpu: bool = False
    #: For a live run: what the machine calls itself, the id of its boot, and when that was, in seconds since 1970.
    host_name: str = ""
    boot: str = ""
    booted: float | None = None
    #: For a live run that should see the whole node: the most GPUs that an earlier check has counted.
    gpus_before: int = 0

    @property
    def has_answers(self) -> bool:
        """Whether the driver was asked, and gave facts or an error."""
        return bool(self.gpus or self.names or self.lost or self.gaps or self.hang or self.bad_inforoms)

    @property
    def has_facts(self) -> bool:
        return self.has_answers or self.xids is not None or bool(self.ports)

    @property
    def has_mig(self) -> bool:
        """CUDA then shows a process one instance, and none of the other cards."""
        return any(gpu.facts and gpu.facts.mig for gpu in self.gpus)

    def hidden_by(self, visible_devices: str | None) -> int:
        """How many of the driver's GPUs a value of CUDA_VISIBLE_DEVICES leaves out."""
        if visible_devices is None:
            return 0
        visible = [word for word in visible_devices.split(",") if word.strip()]
        return max(len(self.names) - len(visible), 0)
