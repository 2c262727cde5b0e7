"""What a log format has to provide. Each is a file in formats/."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from .._model.collective import Collectives
from .._model.machine import Machine
from .._model.observation import Metrics
from .._model.output import Output


class Reading(NamedTuple):
    """What a text holds: runs of a benchmark, facts of the machine, or both."""

    runs: Sequence[Output | Metrics | Collectives] = ()
    machine: Machine = Machine()


class Reader(ABC):
    """A reader gets the decoded text of one host, which may hold other formats too. It judges nothing."""

    #: Matches what only ever starts a line. Whatever stands before that, such as a time, is removed from all lines.
    line_start: re.Pattern[str] | None = None

    @abstractmethod
    def recognises(self, text: str) -> bool:
        """Whether some of the text is in this format. Every text is asked, so this must be quick."""

    @abstractmethod
    def read(self, text: str) -> Reading:
        """Damage in the text is reported in the result, and never raised."""

    def is_only_a_first_line(self, line: str) -> bool:
        """Whether the line is a heading that is never a whole output. Only formats with such a heading need this.

        If no other line starts with `17: `, the 17 in `17: nvbandwidth Version: v0.8` is a line's number, and no host.
        """
        return False
