"""A port of an InfiniBand or RoCE adapter. It is part of a record, so keys may be added and never changed."""

import msgspec

#: The state of a port that an earlier check saw in use, and that the kernel no longer lists.
MISSING = "missing"
LINK_DOWNED = "link_downed"
#: The error counters by their names in sysfs, with the count at which each stops.
FULL_COUNTS = {
    LINK_DOWNED: 0xFF,
    "symbol_error": 0xFFFF,
    "link_error_recovery": 0xFF,
    "port_rcv_errors": 0xFFFF,
    "local_link_integrity_errors": 0xF,
    "excessive_buffer_overrun_errors": 0xF,
}


class Rise(msgspec.Struct):
    """A counter rose by `count` within `seconds`."""

    count: int
    seconds: float
    #: When a check saw that, in seconds since 1970.
    seen: float


class Port(msgspec.Struct, omit_defaults=True):
    #: Such as `mlx5_0`.
    adapter: str
    #: The port's number on its adapter; by default 1.
    number: int = 1
    #: The logical state, such as `active` or `down`. Empty if it could not be read.
    state: str = ""
    #: In Gbit/s. It means nothing while the link is down.
    rate: float = 0
    #: Such as `linkup` or `polling`.
    physical_state: str = ""
    #: `infiniband` or `ethernet`.
    link_layer: str = ""
    #: The adapter's chip, such as `MT4129`.
    adapter_type: str = ""
    #: The id of the adapter's board.
    board: str = ""
    #: The adapter's PCI address.
    address: str = ""
    #: The port is a virtual function, seen from the machine that has the physical one.
    is_virtual: bool = False
    #: The error counters that could be read, by their names in sysfs.
    counters: dict[str, int] = {}
    #: The best rate at which an earlier check saw the port active.
    best_rate: float | None = None
    #: The counters that have lately risen too fast.
    rises: dict[str, Rise] = {}

    @property
    def name(self) -> str:
        return f"{self.adapter} port {self.number}"

    @property
    def is_active(self) -> bool:
        return self.state == "active"

    @property
    def is_lost(self) -> bool:
        return self.best_rate is not None and self.state not in ("active", "")

    @property
    def has_slowed(self) -> bool:
        return self.is_active and 0 < self.rate < (self.best_rate or 0)

    def is_same(self, other: "Port") -> bool:
        """The kernel numbers the adapters as it finds them, so names shift when one is gone."""
        if self.address and other.address:
            return (self.address, self.number) == (other.address, other.number)
        return self.name == other.name
