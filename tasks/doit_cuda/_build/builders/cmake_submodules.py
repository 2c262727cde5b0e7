"""Many a CMakeLists.txt runs `git submodule update`, which takes a submodule off the commit that the user has made."""

from collections.abc import Iterable
from pathlib import Path

from ..._core.errors import Error
from ..plan import Build


def check_not_moved(build: Build, changed_paths: Iterable[str]) -> None:
    """Each line of a reflog has the old commit, the new commit and, after a tab, what moved HEAD."""
    for head in (Path(path) for path in changed_paths if "/.git/modules/" in path and path.endswith("/HEAD")):
        reflog = head.parent / "logs/HEAD"
        lines = reflog.read_text(errors="replace").splitlines() if reflog.is_file() else []
        users_commits = {line.split()[1] for line in lines if "\tcommit" in line}
        if lines and (left := lines[-1].split()[0]) in users_commits and left != lines[-1].split()[1]:
            raise Error(
                f"configuring {build.name} has moved the submodule {head.parent.name} off your commit {left:.12}.",
                "To build that commit, check it out in the submodule again, and `git add` the submodule.",
            )
