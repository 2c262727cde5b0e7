"""Reaches a node through ssh, with the user's own configuration."""

import math
import shlex
from collections.abc import Sequence

from ..launcher import Launcher

_SECONDS_TO_CONNECT = 20


class Ssh(Launcher):
    name = program = "ssh"

    def wrap(self, node: str, command: Sequence[str], *, timeout: float, deadline: float) -> list[str]:
        patience = math.ceil(min(timeout, _SECONDS_TO_CONNECT))
        options = ["-oForwardAgent=no", "-oForwardX11=no", f"-oConnectTimeout={patience}", "-oBatchMode=yes"]
        return ["ssh", *options, node, shlex.join(command)]
