"""What a way to reach nodes has to provide. Each is a file in launchers/."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Access(NamedTuple):
    """What a scheduler lets us have of one node."""

    #: A sentence that says why the node takes no work, if it is drained.
    drained: str = ""
    #: The GPUs that a command gets, and those that the node has; 0 if not known.
    gpus: int = 0
    all_gpus: int = 0
    #: How to get all of them.
    advice: str = ""


class Launcher(ABC):
    #: The value of via= that chooses this launcher.
    name: str
    #: The program that must be on PATH.
    program: str

    @abstractmethod
    def wrap(self, node: str, command: Sequence[str], *, timeout: float, deadline: float) -> list[str]:
        """A command line for this machine that runs `command` on the node.

        It must pass on standard input and both outputs as they come, and the exit code. The benchmark may take
        `timeout` seconds, and the command line is killed after `deadline` seconds.
        """

    def survey(self, nodes: Sequence[str]) -> Mapping[str, Access]:
        """Is called before each round, and for a node whose command failed. A node that is left out is ours whole."""
        return {}
