"""Which GPU is which: NVML, nvidia-smi and CUDA each name and number them in their own way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .record import Gpu

MPS_SERVER = "nvidia-cuda-mps-server"
#: In a record, the benchmark of `doit health` and of saved facts.
HEALTH = "doit-cuda-health"
#: The kind of finding that marks a run without CPU affinity.
NO_AFFINITY = "no affinity"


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


class Nvlinks:
    """The lines of one GPU in `nvidia-smi nvlink -s`."""

    def __init__(self, rates: dict[int, float], *, is_whole: bool = False) -> None:
        #: In GB/s, by link; 0 for one that is down.
        self.rates = rates
        #: It is sure that a link with no line is down.
        self.is_whole = is_whole
        #: It has one line at most, or fewer than another GPU.
        self.is_short = False

    @property
    def up(self) -> int:
        return sum(map(bool, self.rates.values()))

    @property
    def count(self) -> int | None:
        """Of the links that are up; None if the list was plainly cut."""
        return self.up if self.is_whole or not self.is_short else None


class Machine(NamedTuple):
    """What is known of a run's machine besides its log, from NVML or from nvidia-smi."""

    #: With the driver's facts. The run may have seen only some of them.
    gpus: Sequence[Gpu] = ()
    driver: str = ""
    #: Of all that the driver counts, hidden ones too; "" for one that it cannot name.
    names: Sequence[str] = ()
    #: Those that have fallen off the bus, as the driver names them.
    lost: Sequence[str] = ()
    #: It is known that no variable hid a GPU from the run.
    nothing_hidden: bool = False
    cpu_affinity: bool = True
    #: None if the kernel log was not read.
    xids: Sequence[Xid] | None = None
    #: Why some of what nvidia-smi printed gave no facts, in sentences.
    gaps: Sequence[str] = ()
    #: How many GPUs nvidia-smi counted and did not list.
    unlisted: int = 0
    #: The addresses that nvidia-smi named in a warning.
    bad_inforoms: Sequence[str] = ()
    #: By UUID, if nvidia-smi listed them.
    nvlinks: Mapping[str, Nvlinks] = {}

    @property
    def has_facts(self) -> bool:
        return bool(self.names or self.gaps or self.bad_inforoms) or self.xids is not None


@lru_cache(maxsize=1024)
def pci_address(text: str) -> str:
    """One spelling, 0000:4c:00.0, for nvbandwidth's and NVML's."""
    if not text:
        return ""
    domain, bus, device = (int(part, 16) for part in text.partition(".")[0].split(":"))
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"


def visible(names: Sequence[str], uuids: Sequence[str], env: Mapping[str, str]) -> list[int]:
    """Of the driver's GPUs, those that CUDA_VISIBLE_DEVICES leaves; all of them where that cannot be told."""
    every = list(range(len(names)))
    if (value := env.get("CUDA_VISIBLE_DEVICES")) is None:
        return every
    # CUDA puts faster models first, and like ones in the driver's order.
    same_order = len(set(names)) <= 1 or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    found: list[int] = []
    for word in map(str.strip, value.split(",")):
        if word.startswith("MIG-") or (word.isdecimal() and not same_order):
            return every
        matches = [index for index in every if word == str(index) or (word and uuids[index].startswith(word))]
        if len(matches) != 1 or matches[0] in found:  # CUDA stops at the first entry that names no GPU
            break
        found += matches
    return found
