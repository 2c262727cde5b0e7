"""The ways to start a command on a node. To import a launcher here is to add it."""

from ..._core.errors import UsageError
from ..._project.parsers import alternatives
from ..._project.settings import Settings
from ..launcher import Launcher
from .kubernetes import Kubernetes as Kubernetes
from .slurm import Slurm as Slurm
from .slurm import in_allocation
from .ssh import Ssh as Ssh


def choose(settings: Settings) -> Launcher:
    by_name = {launcher.name: launcher for launcher in Launcher.__subclasses__()}
    via = settings.via or (Slurm.name if in_allocation() else Ssh.name)
    if via not in by_name:
        raise UsageError(f"via={via!r} is not valid.", f"Give {alternatives(by_name)}.")
    return by_name[via](settings)
