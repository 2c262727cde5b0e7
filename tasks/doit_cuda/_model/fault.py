"""A fault: a failure that stays open until it is repaired. These are stored, so keys may be added and never changed."""

from enum import Enum

import msgspec

from .catalogue import NETWORK
from .gpu import Gpu
from .port import Port

FORMAT = 1


class Nature(str, Enum):
    """Decides what closes a fault."""

    #: It lasts while it is there, as a narrow link does.
    STATE = "state"
    #: It happened, and a reset cures it.
    EVENT = "event"
    #: It happened, and shows that the hardware is damaged.
    DAMAGE = "damage"

    @classmethod
    def _missing_(cls, value: object) -> "Nature":
        """No check of this release knows what closes a later release's fault."""
        return cls.DAMAGE


RETESTED, RESET, RECURRED, REPLACED, MOVED, RESOLVED = "retested", "reset", "recurred", "replaced", "moved", "resolved"


class Closing(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    time: str
    #: The same moment, in seconds since 1970.
    seconds: float
    #: One of the words above.
    how: str
    why: str
    #: A person, or the run that showed it.
    by: str
    #: When the run in `by` started, if a run closed the fault. The closing covers no run that started later.
    run_time: str = ""

    @property
    def as_of(self) -> str:
        return self.run_time or self.time


class Retest(msgspec.Struct):
    """What a later run must cover to show that a state is gone."""

    tests: list[str] = []
    burn: float = 0
    #: The setting `tests`, if the run had one.
    asked_tests: list[str] = []
    #: As in a record.
    checks: list[str] = []
    #: Of all the GPUs that the run saw.
    addresses: list[str] = []
    identities: list[str] = []
    #: The matrix that showed the fault, and the GPU's figures in it, from the lowest. For the network, what healthy
    #: pairs got.
    matrix: str = ""
    figures: list[float] = []
    gpus_counted: int = 0
    #: The settings by which the run reached the node, as they are typed.
    launcher: dict[str, str] = {}
    #: For the network: the setting `interface`, and the adapters of the path.
    interface: str = ""
    adapters: list[str] = []


class Event(msgspec.Struct):
    """Tells one event from the next, and whether there has been a reset since."""

    boot: str = ""
    #: The Xids, and the seconds from the boot to the last of them.
    codes: list[int] = []
    logged_at: float | None = None
    uncorrected: int = 0
    asked_for_reset: bool = False
    #: A check saw that count rise.
    has_risen: bool = False


class Fault(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    node: str
    #: That of the finding.
    kind: str
    nature: Nature
    #: When the run that found it started.
    opened: str
    message: str
    #: That run's check, and its raw output.
    check: str = ""
    source: str = ""
    #: None for a fault of the node, or of a GPU that no run has named.
    gpu: Gpu | None = None
    #: Of the GPU or the NVSwitch.
    address: str = ""
    #: For a fault of an InfiniBand or RoCE port: the port as that run saw it.
    port: Port | None = None
    value: float | None = None
    retest: Retest = msgspec.field(default_factory=Retest)
    event: Event = msgspec.field(default_factory=Event)
    #: The store fills these in, from the names of its files and from the files that close the fault.
    id: str = ""
    closings: list[Closing] = []

    @property
    def is_open(self) -> bool:
        return not self.closings

    @property
    def is_of_the_network(self) -> bool:
        """Its GPU then names a path, whose adapter and cable stay in the node when the GPU is taken out."""
        return self.check.startswith(NETWORK)

    @property
    def subject(self) -> str:
        """Such as "GPU 3 (serial 1650000000104)"."""
        if self.port:
            return self.port.name
        if not self.gpu:
            return f"the device at {self.address}" if self.address else "the node"
        known_as = f"serial {self.gpu.serial}" if self.gpu.serial else self.gpu.uuid or self.gpu.pci
        return f"GPU {self.gpu.index} ({known_as})" if known_as else f"GPU {self.gpu.index}"

    def is_on(self, gpu: Gpu) -> bool:
        """Where the driver gave neither a serial nor a UUID, the GPU's place has to do."""
        if not self.gpu:
            return bool(self.address) and self.address == gpu.pci
        if self.gpu.identity and gpu.identity:
            return self.gpu.is_same_card(gpu)
        return self.gpu.pci == gpu.pci if self.gpu.pci and gpu.pci else self.gpu.index == gpu.index

    def stands_for(self, other: "Fault") -> bool:
        """Whether the other is like this fault, and takes no more to close."""
        if other.nature is not Nature.STATE:
            return self.is_like(other) and (self.nature is Nature.DAMAGE or other.nature is Nature.EVENT)
        is_as_strong = self.retest.burn >= other.retest.burn and set(self.retest.tests) >= set(other.retest.tests)
        return self.is_like(other) and is_as_strong and self.retest.interface == other.retest.interface

    def is_like(self, other: "Fault") -> bool:
        """Whether both are the same trouble of the same part."""
        codes, other_codes = set(self.event.codes), set(other.event.codes)
        if self.kind != other.kind or (codes and other_codes and codes.isdisjoint(other_codes)):
            return False
        if self.port and other.port:
            return self.port.is_same(other.port)
        if other.gpu:
            return self.is_on(other.gpu)
        return self.address == other.address if other.address else not (self.gpu or self.address)
