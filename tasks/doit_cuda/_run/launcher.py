"""What a way to reach nodes has to provide. Each is a file in launchers/."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from .._core import node_sets
from .._core.process import Result
from .._project.settings import Settings


class Needs(IntEnum):
    """What a command needs of a node's GPUs. Each value includes those before it."""

    NOTHING = 0
    #: It only asks the driver, and may run beside jobs.
    DRIVER = 1
    GPUS = 2


class Access(NamedTuple):
    """What a scheduler lets us have of one node."""

    #: A sentence that says why the node takes no work, if it does not.
    refusal: str = ""
    #: The GPUs that a command gets, and those that the node has; 0 if not known.
    gpus: int = 0
    all_gpus: int = 0
    #: Why it does not get all of them.
    advice: str = ""
    #: That of the refusal's finding.
    kind: str = "drained"
    #: A sentence, if the scheduler itself has found something wrong with the node's GPUs.
    warning: str = ""


class Launcher(ABC):
    """A launcher needs only `name`, `program` and `wrap`."""

    #: The value of via= that chooses this launcher.
    name: str
    #: The program that must be on PATH.
    program: str
    #: How much longer than a login it may take to start a command.
    seconds_to_start = 0
    #: The default of interface=.
    interface: str | None = None
    #: A command sees the node's own host name.
    has_nodes_host_name = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def wrap(self, node: str, command: Sequence[str], *, timeout: float, deadline: float) -> list[str]:
        """A command line for this machine that runs `command` on the node.

        It must pass on standard input and both outputs as they come, and the exit code. The benchmark may take
        `timeout` seconds, and the command line is killed after `deadline` seconds.
        """

    @cached_property
    def nodes(self) -> list[str]:
        return self.list_nodes()

    def list_nodes(self) -> list[str]:
        """Those that the user has chosen."""
        pattern = self.settings.nodes or os.environ.get("SLURM_JOB_NODELIST")
        return node_sets.expand(pattern) if pattern else []

    def join_names(self, nodes: Iterable[str]) -> str:
        """As the cluster's own commands take them."""
        return node_sets.fold(nodes)

    def check(self) -> None:  # noqa: B027
        """Raises an error if no node could be reached. It is called before anything is built."""

    def holding_nodes(self, needs: Needs, seconds: float) -> AbstractContextManager[None]:
        """Surrounds all the commands of a run, which takes at most `seconds`."""
        return nullcontext()

    def survey(self, nodes: Sequence[str]) -> Mapping[str, Access]:
        """Is called before each round. A node that is left out is ours whole."""
        return {}

    def explain(self, node: str, result: Result) -> Access | None:
        """Is called for a node whose command has failed. A site's prolog may have drained the node just now."""
        return self.survey([node]).get(node)
