"""One test of the network between two nodes. It is part of a record, so keys may be added and never changed."""

from enum import Enum

import msgspec


class Outcome(str, Enum):
    OK = "ok"
    #: Only the judge gives this, as it takes other pairs to tell.
    SLOW = "slow"
    #: Both programs ran, and nothing got through.
    DEAD = "dead"
    WRONG_DATA = "wrong data"
    #: These three say nothing against the hardware.
    HUNG = "hung"
    BLOCKED = "blocked"
    ERROR = "error"

    @classmethod
    def _missing_(cls, value: object) -> "Outcome":
        return cls.ERROR


class End(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One GPU's way into the network, or with no GPU the whole node's."""

    node: str
    gpu: int | None = None


class Pair(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    #: One end of the path: its `node` and, unless the test was of TCP, its `gpu`.
    first: End
    #: The other end.
    second: End
    #: `ok` (the default), `slow`, `dead`, `wrong data`, `hung`, `blocked` or `error`.
    outcome: Outcome = Outcome.OK
    #: GB/s from the first end to the second.
    forth: float = 0
    #: GB/s from the second end to the first.
    back: float = 0
    #: The pairs of one group should be equally fast.
    group: str = ""
    #: The round of the test, from 1; 0 for a saved log.
    round: int = 0
    #: Why the test failed, in the program's words.
    cause: str = ""

    @property
    def ends(self) -> tuple[End, End]:
        return self.first, self.second

    @property
    def rate(self) -> float:
        return min(self.forth, self.back)

    @property
    def has_rates(self) -> bool:
        return self.outcome in (Outcome.OK, Outcome.SLOW)

    def other(self, end: End) -> End:
        return self.second if end == self.first else self.first

    def sent_by(self, end: End) -> float:
        return self.forth if end == self.first else self.back

    def received_by(self, end: End) -> float:
        return self.back if end == self.first else self.forth
