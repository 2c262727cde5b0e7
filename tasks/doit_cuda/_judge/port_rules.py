"""The limits for the error counters of InfiniBand and RoCE ports."""

from typing import NamedTuple

from .._model import kinds
from .._model.finding import Severity
from .._model.port import LINK_DOWNED

NVSENTINEL = "https://docs.nvidia.com/nvsentinel/components/nic-health-monitor"
#: Errors are counted over at least this many seconds, and a rise stands for as long after a check has seen it.
HOUR = 3600


class PortRule(NamedTuple):
    counter: str
    meaning: str
    #: So many in an hour cost nothing.
    allowed: int
    severity: Severity
    kind: str = kinds.PORT_ERRORS

    def is_exceeded(self, count: int, seconds: float) -> bool:
        return count > self.allowed * max(seconds / HOUR, 1)


RULES = (
    PortRule(LINK_DOWNED, "the link went down", 0, "fail", kinds.FLAPPING_PORT),
    PortRule("symbol_error", "bits arrived damaged", 120, "fail"),
    PortRule("link_error_recovery", "the link had to be retrained", 0, "warn"),
    PortRule("port_rcv_errors", "packets arrived damaged", 120, "warn"),
    PortRule("local_link_integrity_errors", "errors passed the adapter's own limit", 0, "warn"),
    PortRule("excessive_buffer_overrun_errors", "the receive buffer kept overflowing", 0, "warn"),
)
