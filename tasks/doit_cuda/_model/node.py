"""What is remembered of a node from one check to the next."""

from collections.abc import Iterable

import msgspec

from .gpu import Gpu
from .port import Port


class Slot(msgspec.Struct, kw_only=True):
    """The GPU that was last seen at one address."""

    gpu: Gpu
    #: Its counters then, in that boot and at that time.
    counters: dict[str, int] = {}
    boot: str = ""
    seen: float = 0
    #: When it was first seen, if it has taken another GPU's place in that boot.
    replaced_another: float = 0


class KnownPort(msgspec.Struct, kw_only=True):
    """A port as the last check saw it, in that boot and at that time."""

    port: Port
    boot: str = ""
    seen: float = 0
    #: The last count that each counter gave, and what they have risen by since `counted_since`.
    counts: dict[str, int] = {}
    risen: dict[str, int] = {}
    counted_since: float = 0


class Node(msgspec.Struct, kw_only=True):
    name: str
    #: What the machine calls itself.
    host_name: str = ""
    slots: list[Slot] = []
    #: The most GPUs that any check has counted. It falls only if all GPUs are new, or gpus= names today's count.
    most_gpus: int = 0
    ports: list[KnownPort] = []
    other_names: list[str] = []
    #: For one of those other names: the name that the node goes by.
    same_as: str = ""
    #: For a host name that no run has had: a node that called itself so.
    claimed_by: str = ""

    @property
    def gpus(self) -> list[Gpu]:
        return [slot.gpu for slot in self.slots]

    def shares_a_gpu(self, gpus: Iterable[Gpu]) -> bool:
        return any(gpu.is_same_card(own) for gpu in gpus for own in self.gpus)
