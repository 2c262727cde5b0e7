"""What the incremental build needs to know about a build folder. There are two kinds: a source copy, and CMake's."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from ..._core import fs
from ..._trace.inputs import Snapshot, States
from ..job_graph import graph_file
from ..plan import Build

#: These are no job's outputs, and Meson reads them.
NINJAS_OWN_FILES = (".ninja_log", ".ninja_deps")


class BuildFolder(ABC):
    @property
    @abstractmethod
    def basis(self) -> object:
        """What can change an output, unseen by the observer. When this changes, all is built again."""

    @abstractmethod
    def empty(self) -> None:
        """Removes all that jobs may have made."""

    @abstractmethod
    def is_edited(self, path: str, now: Snapshot) -> bool:
        """Whether someone has changed a file here that no job made."""

    def fill(self) -> None:  # noqa: B027
        """Puts in what no job makes. This is called again after files were removed."""

    def protected_files(self) -> Collection[str]:
        """Returns the files that must never be removed, even if a job wrote to them."""
        return ()

    def invalidate(self, outputs: Collection[str]) -> None:  # noqa: B027
        """Has these outputs made again. They lie in the source, so they are not ours to remove."""

    def keeps_time_of(self, path: str) -> bool:
        """Whether a file's time changes only with its content, so that the file need not be made to look old."""
        return False

    def add_source_states(self, states: States, now: Snapshot) -> States:
        """Returns `states`, and what else must hold for `fill` to change nothing."""
        return states


def remove_build(build: Build) -> None:
    """Leaves a recipe as if it had never been configured or built."""
    build.receipt("build").unlink(missing_ok=True)
    build.log("build").unlink(missing_ok=True)  # with no receipt, the log would tell of a build that was cut off
    fs.remove(graph_file(build))
    for name in ("copied.json", "build.events", "build.old", "build", "install"):
        fs.remove(build.type_dir / name)
