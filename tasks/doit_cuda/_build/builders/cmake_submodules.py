"""Many a CMakeLists.txt runs `git submodule update`, which takes a submodule off the commit that the user chose."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..._core.errors import Error
from ..._core.log import Log
from ..._core.process import capture
from ..plan import Build

# How a reflog tells of a move that git made by itself: `git submodule update` names its commit in full.
_MOVED_BY_GIT = re.compile(r"clone: .*|checkout: moving from \S+ to [0-9a-f]{40,}")


def check_not_moved(build: Build, changed_paths: Iterable[str], log: Log) -> None:
    """Each line of a reflog has the old commit, the new commit and, after a tab, what moved HEAD."""
    for head in (Path(path) for path in changed_paths if "/.git/modules/" in path and path.endswith("/HEAD")):
        reflog = head.parent / "logs/HEAD"
        lines = reflog.read_text(errors="replace").splitlines() if reflog.is_file() else []
        if len(lines) < 2 or _MOVED_BY_GIT.fullmatch(lines[-2].partition("\t")[2]):
            continue
        left, reached = lines[-1].split()[:2]
        if left == reached:
            continue
        problem = f"configuring {build.name} has moved the submodule {head.parent.name} off your commit {left:.12}."
        advice = "To build that commit, check it out in the submodule again, and `git add` the submodule."
        if not _was_ever_recorded(left, Path(str(head).partition("/.git/modules/")[0])):
            raise Error(problem, advice)
        log.say(f"warning: {problem} {advice}")  # the user may only have gone to another branch


def _was_ever_recorded(commit: str, repository: Path) -> bool:
    command = ["git", "log", "--all", "--max-count=1", "--format=%H", f"--find-object={commit}"]
    return bool(capture(command, cwd=repository).stdout)
