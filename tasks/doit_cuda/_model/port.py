"""A port of an InfiniBand or RoCE adapter. It is part of a record, so keys may be added and never changed."""

import msgspec


class Port(msgspec.Struct, omit_defaults=True):
    #: Such as "mlx5_0".
    adapter: str
    number: int = 1
    #: The logical state, in lower case, such as "active" or "down".
    state: str = ""
    #: In Gbit/s.
    rate: float = 0

    @property
    def is_active(self) -> bool:
        return self.state == "active"
